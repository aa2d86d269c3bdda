"""The robot's trajectory as a pose graph."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.localization.config import PoseGraphConfig

MAP_NODE = 0  # fixed at the map's origin


class Edge(NamedTuple):
    source: int
    target: int
    measurement: Pose  # of the target node, in the source node's frame
    sqrt_information: np.ndarray  # (3, 3): converts an error in that frame to standard deviations


class Solution(NamedTuple):
    poses: np.ndarray  # (nodes, 3), in the map frame
    chi_squared: float


class PoseGraph:
    def __init__(self, config: PoseGraphConfig) -> None:
        self.config = config
        self.poses = np.zeros((1, 3))
        self.edges: list[Edge] = []

    @property
    def first_free_node(self) -> int:
        return max(MAP_NODE + 1, len(self.poses) - self.config.free_node_count)

    def get_pose(self, node: int) -> Pose:
        return Pose(*self.poses[node].tolist())

    def add_node(self, pose: Pose) -> int:
        self.poses = np.vstack([self.poses, pose])
        self.edges[:] = [edge for edge in self.edges if edge.target >= self.first_free_node]
        return len(self.poses) - 1

    def compute_chi_squared(self, edge: Edge) -> float:
        problem = _Problem(self, [edge])
        return float((problem.compute_residuals(problem.initial_values) ** 2).sum())

    def solve(self, extra_edges: list[Edge]) -> Solution:
        """Optimizes over its own edges and `extra_edges`. The graph is not modified."""
        problem = _Problem(self, self.edges + extra_edges)
        options = {"method": "lm", "ftol": 1e-3, "max_nfev": 12}
        result = least_squares(problem.compute_residuals, problem.initial_values, problem.compute_jacobian, **options)
        return Solution(problem.get_poses(result.x), 2 * float(result.cost))


class _Problem:
    """The unknowns are the poses of the free nodes."""

    def __init__(self, graph: PoseGraph, edges: list[Edge]) -> None:
        self.initial_values = graph.poses[graph.first_free_node :].ravel()
        self._fixed_poses = graph.poses[: graph.first_free_node]
        fields = map(np.array, zip(*edges, strict=True))
        self._sources, self._targets, self._measurements, self._sqrt_information = fields

    def get_poses(self, unknowns: np.ndarray) -> np.ndarray:
        return np.vstack([self._fixed_poses, unknowns.reshape(-1, 3)])

    def compute_residuals(self, unknowns: np.ndarray) -> np.ndarray:
        errors = self._compute_relative_poses(unknowns)[1] - self._measurements
        errors[:, 2] = normalize_angle(errors[:, 2])
        return (self._sqrt_information @ errors[..., None]).ravel()

    def compute_jacobian(self, unknowns: np.ndarray) -> np.ndarray:
        target_blocks, relative_poses = self._compute_relative_poses(unknowns)
        source_blocks = -target_blocks
        source_blocks[:, :2, 2] = relative_poses[:, 1::-1] * (1, -1)
        jacobian = np.zeros((3 * len(relative_poses), len(unknowns)))
        for nodes, blocks in ((self._sources, source_blocks), (self._targets, target_blocks)):
            free_edges = np.flatnonzero(nodes >= len(self._fixed_poses))[:, None, None]
            rows = 3 * free_edges + np.arange(3)[:, None]
            columns = 3 * (nodes[free_edges] - len(self._fixed_poses)) + np.arange(3)
            jacobian[rows, columns] = (self._sqrt_information @ blocks)[free_edges[:, 0, 0]]
        return jacobian

    def _compute_relative_poses(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each edge: the rotation into its source node's frame, and its target node's pose in that frame."""
        poses = self.get_poses(unknowns)
        rotations = make_inverse_rotations(poses[self._sources, 2])
        return rotations, (rotations @ (poses[self._targets] - poses[self._sources])[..., None])[..., 0]


def make_inverse_rotations(yaws: np.ndarray) -> np.ndarray:
    """(n, 3, 3): each rotates a pose difference from the map's axes to those of a frame with that yaw."""
    cos = np.cos(yaws)
    sin = np.sin(yaws)
    zero = np.zeros(len(yaws))
    return np.array([[cos, sin, zero], [-sin, cos, zero], [zero, zero, zero + 1]]).transpose(2, 0, 1)
