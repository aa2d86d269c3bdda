"""Independent random streams for the dataset splits, for any user seed."""

import numpy as np

# Part of every seed: a change alters all generated scenes and episodes.
_STREAM_BY_SPLIT = {"training": 1, "validation": 2, "evaluation": 3}


def make_generator(split: str, *seeds: int) -> np.random.Generator:
    return np.random.default_rng([_STREAM_BY_SPLIT[split], len(seeds), *seeds])
