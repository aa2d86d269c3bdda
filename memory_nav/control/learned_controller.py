"""A memory network as the controller."""

from collections import deque

import numpy as np
import torch

from memory_nav.control import policy_features
from memory_nav.control.controller import ControlOutput, ControlRequest
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.memory.networks.base import Network, Observation, Traces
from memory_nav.memory.visualization import render_attention
from memory_nav.perception.pipeline import FloorObservation

FRAMES_PER_ACTION = 3  # without the map, so that a memory of some hundred steps spans several goals


class LearnedController:
    """A network that was trained with the map follows the planner's path. Any other gets only odometry and the goal."""

    def __init__(self, network: Network, robot: RobotProfile) -> None:
        self.requires_path = network.spec == policy_features.WITH_MAP
        self.views: deque[np.ndarray] = deque(maxlen=network.config.window + 1)  # the view at each recent action
        self._network = network
        self._robot = robot
        self.reset()

    def reset(self) -> None:
        self._state = self._network.initial_state(1)
        self.traces: Traces = {}
        self.views.clear()

    def update(self, observation: FloorObservation) -> None:
        features = policy_features.extract_frame_features(observation.boundary_logits, observation.scaled_height)
        self.set_frame(observation.view, features)

    def set_frame(self, view: np.ndarray, frame_features: np.ndarray) -> None:
        self._view = view
        self.frame_features = frame_features

    def render_attention(self) -> np.ndarray | None:
        return render_attention(self.views, self.traces) if self.traces else None

    def compute_velocity_command(self, request: ControlRequest) -> ControlOutput:
        self.last_inputs = self._make_inputs(request)
        observation = Observation(*(torch.tensor(part, dtype=torch.float32)[None, None] for part in self.last_inputs))
        output, self._state = self._network(observation, self._state)
        self.traces = output.traces
        self.views.append(self._view)
        decode = policy_features.decode_velocity if self.requires_path else policy_features.decode_mapless_velocity
        return ControlOutput(decode(output.scores[0, 0].numpy(), self._robot.limits))

    def _make_inputs(self, request: ControlRequest) -> tuple[np.ndarray, ...]:
        """The fields of an Observation."""
        if not self.requires_path:
            goal_features = policy_features.make_goal_features(request.odom_pose, request.goal, request.last_command)
            return policy_features.make_opening_features(self.frame_features), goal_features, request.odom_pose.xy
        pose = request.pose
        map_features = policy_features.extract_map_features(request.costmap.occupancy, pose, self._robot.half_width)
        view = np.concatenate(
            [self.frame_features, map_features, policy_features.compute_ring_costs(pose, request.path)]
        )
        goal_proximity = 4 * max(0.0, 0.4 - float(np.hypot(*(request.path[-1] - pose.xy))))
        return view, np.array([goal_proximity]), pose.xy
