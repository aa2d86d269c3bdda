"""Converts clearance to cost."""

import numpy as np

from memory_nav.planning.config import InflationLayerConfig


def compute_inflation_costs(
    clearance: np.ndarray, is_inspected: np.ndarray, limits: tuple[float, float], config: InflationLayerConfig
) -> np.ndarray:
    """`clearance` is in map cells. `is_inspected` and the result are in cost cells of 2 x 2.

    `limits` are the minimum and the maximum clearance. All are meters from the base's origin to an obstacle.
    """
    if not config.enabled:
        return np.where(_max_pool(clearance == 0), config.obstacle_cost, 1.0)
    minimum, maximum = limits
    excess = _max_pool(clearance) - minimum
    proximity_costs = config.proximity_cost * (1 - excess / (maximum - minimum)) ** 2
    # Distant obstacles look wider than they are, so a narrow gap has its full cost only once it is inspected.
    excess += np.where(is_inspected, 0, config.distant_clearance_gain_m)
    contact_costs = config.contact_cost * np.exp(-excess / config.contact_decay_m)
    return 1 + proximity_costs + config.obstacle_cost * np.tanh(contact_costs / config.obstacle_cost)


def _max_pool(cells: np.ndarray) -> np.ndarray:
    """From map cells to cost cells."""
    return np.maximum(np.maximum(cells[::2, ::2], cells[1::2, ::2]), np.maximum(cells[::2, 1::2], cells[1::2, 1::2]))
