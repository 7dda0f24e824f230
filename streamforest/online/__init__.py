"""Scoring and learning, one batch at a time. No I/O, threads or clock."""
