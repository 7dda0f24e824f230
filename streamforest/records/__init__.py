"""Bytes to columns, and results to bytes."""
