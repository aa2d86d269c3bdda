"""Runs the real node against simulators and bags, off the robot."""
