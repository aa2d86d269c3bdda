"""Runs the node in Gazebo."""
