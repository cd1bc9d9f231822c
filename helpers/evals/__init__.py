"""Metrics, seeded faults, root-cause tagging and judge calibration."""
