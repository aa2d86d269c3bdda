"""Training pipelines for the shipped weights and the memory networks."""
