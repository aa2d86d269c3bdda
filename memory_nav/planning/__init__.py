"""The costmap, the global planner and frontier exploration."""
