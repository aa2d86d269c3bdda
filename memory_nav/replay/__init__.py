"""Offline evaluation and camera calibration from a recorded bag."""
