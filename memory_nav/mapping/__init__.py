"""The neural map: the feature grid, keyframes, named locations and the memory file."""
