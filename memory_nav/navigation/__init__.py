"""The Navigator, with its planner, driver and guard."""
