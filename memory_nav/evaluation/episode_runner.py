"""Steps the production Navigator in the built-in simulator. It receives only frames and odometry."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import Status
from memory_nav.evaluation.metrics import EpisodeResult, score_episode
from memory_nav.navigation.navigator import Navigator
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.simulator import Simulator


class EpisodeRunner:
    """Goals are in the world frame, lengths in meters and times in simulated seconds."""

    def __init__(self, simulator: Simulator, ground_truth: GroundTruthMap, navigator: Navigator) -> None:
        self.simulator = simulator
        self.ground_truth = ground_truth
        self.navigator = navigator
        self.input_faults: set[str] = set()  # every sensor fault that the Navigator reported
        self.on_step: Callable[[EpisodeRunner], None] | None = None

    def step(self) -> Velocity:
        """Runs one frame, and returns the Navigator's command."""
        now = self.simulator.time
        self.navigator.add_odometry(now, now, self.simulator.base.odometry)
        if stamped_image := self.simulator.receive_image():
            self.navigator.add_frame(CameraFrame(*stamped_image, self.simulator.camera.intrinsics))
        command = self.navigator.step(now).command
        if self.navigator.observation and (fault := self.navigator.get_input_fault(now)):
            self.input_faults.add(fault)
        if self.on_step:
            self.on_step(self)
        self.simulator.step(command)
        return command

    def go_to(self, goal: Pose, is_unknown_maze: bool = False, max_path_length: float = math.inf) -> EpisodeResult:
        self.navigator.go_to(self.simulator.to_odom_frame(goal))
        return self.run_and_score(goal, is_unknown_maze, max_path_length)

    def run_and_score(
        self, goal: Pose, is_unknown_maze: bool = False, max_path_length: float = math.inf
    ) -> EpisodeResult:
        """Runs the Navigator's current task, and scores it against `goal`."""
        run_task = partial(self.run, max_path_length=max_path_length)
        max_speed = self.navigator.robot.limits.speed
        result = score_episode(run_task, self.simulator.base, self.ground_truth, goal, max_speed, is_unknown_maze)
        return replace(result, has_fallen=self.simulator.base.has_fallen)

    def run(self, timeout: float, max_path_length: float = math.inf) -> tuple[Status, float]:
        """Steps until the task ends, the robot collides or a limit is reached. Returns the status and the duration."""
        base = self.simulator.base
        base.path_length = 0.0
        base.collided = base.has_fallen = False
        start_time = self.simulator.time
        while (
            self.navigator.status.state.has_goal
            and self.simulator.time < start_time + timeout
            and not base.collided
            and base.path_length < max_path_length
        ):
            self.step()
        result = self.navigator.status, self.simulator.time - start_time
        self.navigator.cancel()
        while base.velocity != STOP or base.command != STOP:  # the pose at rest is scored
            self.step()
        return result
