"""Openly licensed furniture meshes and photographic textures, fetched once and split for training and evaluation."""
