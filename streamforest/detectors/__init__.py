"""Anomaly detectors and the calibration of their scores."""
