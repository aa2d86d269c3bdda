"""The first-person renderer, with randomized materials and lighting."""
