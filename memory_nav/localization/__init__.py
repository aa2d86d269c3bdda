"""Estimates `map -> odom`: relocalization, loop closure, kidnap detection and image goals."""
