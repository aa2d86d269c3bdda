"""The suites of `eval`. Each runs the episodes of one floor plan, and returns a JSON row per episode."""
