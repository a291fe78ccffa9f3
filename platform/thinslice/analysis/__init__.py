"""Metrics, calibration and reliability: arrays in, figures out."""
