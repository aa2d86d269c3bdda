"""Rollouts, metrics, the results page and attention videos of the memory networks."""
