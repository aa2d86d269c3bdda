"""The memory networks, behind the interface in `base`."""
