"""The DNC, and the library of memory networks."""
