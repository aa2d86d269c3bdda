"""Reinforcement and imitation learning for the memory networks."""
