"""Conversion between floor plans, robot profiles and Gazebo SDF."""
