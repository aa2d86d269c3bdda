"""The memory of the Differentiable Neural Computer (Graves et al. 2016)."""
