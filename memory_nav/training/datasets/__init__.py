"""Training data: rendering, sampling and shards."""
