"""The navigation node."""
