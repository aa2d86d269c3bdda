"""Corrects odometry drift when the robot revisits a mapped area.

The map is corrected only when two nearby candidates are inconsistent with it, and drift explains both.
"""

import math

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.localization.config import LocalizationConfig
from memory_nav.localization.loop_detection import LoopClosureCandidate, detect_loop
from memory_nav.localization.place_matcher import PlaceMatcher, PlaceQuery
from memory_nav.localization.pose_graph import MAP_NODE, Edge, PoseGraph, make_inverse_rotations
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection

_EARLIER_RUN_DISTANCE_M = -1e6  # the travel distance that is assigned to the keyframes of an earlier run


class LoopCloser:
    """`camera_offset` is the camera's pose in the base frame."""

    def __init__(
        self, neural_map: NeuralMap, matcher: PlaceMatcher, camera_offset: Pose, config: LocalizationConfig
    ) -> None:
        self.last_candidate: LoopClosureCandidate | None = None  # the latest that was consistent with the graph
        self._map = neural_map
        self._matcher = matcher
        self._camera_offset = camera_offset
        self._config = config.loop_closure
        self._graph = PoseGraph(config.pose_graph)
        self._node_frames = [0]
        self._node_distances = [0.0]
        self._distance = 0.0  # traveled, in meters
        self._odom_pose: Pose | None = None
        self._node_odom_pose = Pose()
        self._pending_edge: Edge | None = None

    def add_keyframe(self, odom_pose: Pose, pose: Pose, query: PlaceQuery) -> TrajectoryCorrection | None:
        """Call it when a keyframe has been added at `pose`, in the map frame. The caller applies the correction."""
        self._distance += (self._odom_pose or odom_pose).distance_to(odom_pose)
        self._odom_pose = odom_pose
        if len(self._node_frames) > 1 and self._distance - self._node_distances[-1] < self._config.node_spacing_m:
            return None
        self._add_node(odom_pose, pose)
        frames = self._map.keyframe_frame_indices
        distances = np.interp(frames, self._node_frames[1:], self._node_distances[1:], left=_EARLIER_RUN_DISTANCE_M)
        if not (candidate := detect_loop(self._map, self._matcher, query, self._distance - distances)):
            return None
        edge = self._make_loop_edge(candidate)
        if self._graph.compute_chi_squared(edge) < self._config.max_consistent_chi_squared:
            self._graph.edges.append(edge)
            self.last_candidate = candidate
            return None
        previous_edge = self._pending_edge
        self._pending_edge = edge
        if previous_edge and edge.target - previous_edge.target <= self._config.max_confirmation_node_count:
            return self._close_loop([previous_edge, edge])
        return None

    def _add_node(self, odom_pose: Pose, pose: Pose) -> None:
        node = self._graph.add_node(pose)
        if node - 1 == MAP_NODE:
            edge = Edge(MAP_NODE, node, pose, np.diag(1 / np.array(self._config.first_pose_std_m_m_rad)))
        else:
            distance = self._distance - self._node_distances[-1]
            sqrt_information = np.diag(1 / np.array(self._config.odometry_std_m_m_rad) / math.sqrt(distance))
            edge = Edge(node - 1, node, self._node_odom_pose.between(odom_pose), sqrt_information)
        self._graph.edges.append(edge)
        self._node_odom_pose = odom_pose
        self._node_frames.append(self._map.grid.frame_count)
        self._node_distances.append(self._distance)

    def _make_loop_edge(self, candidate: LoopClosureCandidate) -> Edge:
        frame = self._map.keyframe_frame_indices[candidate.row]
        node_frames = np.array(self._node_frames[1:])
        node = MAP_NODE if frame < node_frames[0] else 1 + int(np.abs(node_frames - frame).argmin())
        node_pose = self._graph.get_pose(node)
        covariance = np.linalg.inv(self._config.information_factor * candidate.information + 0.01 * np.eye(3))
        rotation = make_inverse_rotations(np.array([node_pose.yaw]))[0]
        covariance = rotation @ covariance @ rotation.T + np.diag(np.square(self._config.min_candidate_std_m_m_rad))
        measurement = node_pose.between(candidate.camera_pose.compose(self._camera_offset.inverse()))
        return Edge(node, len(node_frames), measurement, np.linalg.inv(np.linalg.cholesky(covariance)))

    def _close_loop(self, edges: list[Edge]) -> TrajectoryCorrection | None:
        graph = self._graph
        poses, chi_squared = graph.solve(edges)
        limit = self._config.max_solution_chi_squared
        if chi_squared > limit and chi_squared - graph.solve([]).chi_squared > limit:
            return None
        nodes = slice(max(graph.first_free_node - 1, MAP_NODE + 1), None)
        frames = np.array(self._node_frames[nodes])
        correction = TrajectoryCorrection.from_poses(frames, graph.poses[nodes], poses[nodes])
        graph.poses = poses
        graph.edges += edges
        self._pending_edge = None
        return correction
