"""A simulator without rendering. Ray casts give the floor boundary, and the expert's map is the area that they cover.

A controller without the map needs far more samples than the rendered simulator can generate on a CPU.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.random import Generator

from memory_nav.control.collision_monitor import CollisionMonitor
from memory_nav.control.config import ControlConfig, ProgressCheckerConfig
from memory_nav.control.controller import ControlRequest
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.learned_controller import FRAMES_PER_ACTION
from memory_nav.control.look_around import LookAroundBehavior
from memory_nav.control.path_follower import PathFollower
from memory_nav.control.policy_features import make_boundary_features
from memory_nav.control.velocity_smoother import VelocitySmoother
from memory_nav.core.camera import COLUMN_COUNT, VIEW_HEIGHT, VIEW_WIDTH, compute_column_tangents, slope_to_bin
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.sensor_data import FRAME_PERIOD_S
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M, MAX_RANGE_M
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.path_executor import MaplessExecutor, PathExecutor, WaypointGoal
from memory_nav.navigation.stage_configs import StageConfigs
from memory_nav.planning.costmap import Costmap
from memory_nav.sim.diff_drive import TICK_S, DiffDriveBase
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.training.policies.dagger_controller import DaggerController

_TANGENTS = compute_column_tangents(COLUMN_COUNT)
_NO_VIEW = np.zeros((VIEW_HEIGHT, VIEW_WIDTH, 3), np.uint8)
_NO_POINTS = np.empty((0, 2))
_BOUNDARY_NOISE_BINS = 0.5
# Each hit marks 3x3 cells, because the planner treats a thinner wall as uncertain and may plan through it.
_HIT_OFFSETS_M = CELL_SIZE_M * (np.argwhere(np.ones((3, 3))) - 1)
# The expert never recovers: the learner cannot reverse, so a recovery would only train it to stop.
_NEVER_STUCK = ProgressCheckerConfig(progress_timeout_s=math.inf, halt_timeout_s=math.inf)
_EXPERT_CONFIG = NavigatorConfig(stages=StageConfigs(control=ControlConfig(progress_checker=_NEVER_STUCK)))


class RaycastEnvironment:
    """Runs the Navigator's own executors, path follower and collision monitor. The map frame is the floor plan's."""

    def __init__(
        self, plan: FloorPlan, robot: RobotProfile, start: Pose, controller: DaggerController, rng: Generator
    ) -> None:
        self.base = DiffDriveBase(plan, robot, start, rng)
        self.occupancy = OccupancyGridMap()
        self._robot = robot
        self._controller = controller
        self._rng = rng
        self._costmap = Costmap(self.occupancy, robot)
        self._look_around = LookAroundBehavior(self.occupancy, robot, start)

    @torch.inference_mode()
    def run_to_goal(self, goal: Pose) -> Iterator[None]:
        """Yields after each simulated frame, until the executor no longer has a goal."""
        base = self.base
        robot = self._robot
        task = WaypointGoal([goal], 0)
        executor = MaplessExecutor(task, self._controller, self._costmap, robot, NavigatorConfig())
        expert = PathExecutor(task, PathFollower(robot), self._costmap, robot, _EXPERT_CONFIG)
        self._controller.expert = lambda request: expert.step(request._replace(dt=FRAMES_PER_ACTION * request.dt))
        smoother = VelocitySmoother(robot.limits)
        monitor = CollisionMonitor(robot.limits)
        for index in itertools.count():
            if not executor.status.state.has_goal:
                return
            if index % FRAMES_PER_ACTION == 0:
                self._observe()
            checker = FootprintCollisionChecker.from_map(self.occupancy, base.pose, robot.outline, _NO_POINTS)
            state = base.pose, base.odometry, smoother.last_command, checker
            request = ControlRequest(FRAME_PERIOD_S, *state, self._costmap, self._look_around, deque())
            command = smoother.limit(executor.step(request).command, FRAME_PERIOD_S)
            base.command = monitor.check(command, checker, base.odometry)[0]
            smoother.record_command(base.command)
            for _ in range(round(FRAME_PERIOD_S / TICK_S)):
                base.tick()
            yield

    def _observe(self) -> None:
        mount = self._robot.camera
        camera_pose = mount.get_camera_pose(self.base.pose)
        depths = self.base.cast_rays(camera_pose, _TANGENTS)
        bins = slope_to_bin(mount.height / depths) + self._rng.normal(0, _BOUNDARY_NOISE_BINS, COLUMN_COUNT)
        self._controller.set_frame(_NO_VIEW, make_boundary_features(bins, np.ones(COLUMN_COUNT), mount.height))
        self._update_map(camera_pose, depths)
        self._costmap.history.mark_inspected(self.base.pose)

    def _update_map(self, camera_pose: Pose, depths: np.ndarray) -> None:
        directions = np.column_stack([np.ones(COLUMN_COUNT), -_TANGENTS])
        ends = camera_pose.to_parent(np.minimum(depths + CELL_SIZE_M, MAX_RANGE_M)[:, None] * directions)
        polygon = np.vstack([ends, camera_pose.xy])
        self.occupancy.expand_to_include(polygon, 1.0)
        rows, columns = window = self.occupancy.get_window(polygon, 2 * CELL_SIZE_M)
        patch = self.occupancy.with_cells(self.occupancy.cells[window].copy())
        patch.origin = self.occupancy.origin + CELL_SIZE_M * np.array([columns.start, rows.start])
        occupied = patch.cells[..., 0].copy()
        cv2.fillPoly(patch.cells, [patch.to_drawing_points(polygon)], (0, 0), shift=4)
        patch.cells[..., 0] = occupied
        patch.cells[patch.to_indices(ends[depths + CELL_SIZE_M < MAX_RANGE_M, None] + _HIT_OFFSETS_M)] = 255, 0
        self.occupancy.write_patch(patch.cells, Pose(*patch.origin))
