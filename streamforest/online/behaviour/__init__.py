"""Judging events by their entity's behaviour: how fast they come, and whether their values are usual for it.

A *surprise* is -log10 of the chance of something at least as unusual, so those of unrelated things add up.
A *visit* is some records of one entity that follow each other closely.
"""
