"""The robot's trained networks and their files."""
