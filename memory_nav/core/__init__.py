"""Geometry, the camera model, robot profiles, config loading and file I/O. No torch."""
