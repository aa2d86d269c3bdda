"""The demo's steps, which use only the node's topics and services."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sensor_msgs.msg import Image
from tqdm import tqdm

from memory_nav.core.geometry import Pose
from memory_nav.core.message_conversion import read_image
from memory_nav.evaluation.map_metrics import compute_exploration_timeout
from memory_nav.evaluation.metrics import EpisodeResult
from memory_nav.evaluation.suites.image_goal import IMAGE_GOAL_RADIUS_M
from memory_nav.harness.demo.video_recorder import VideoRecorder
from memory_nav.harness.live_run import LiveRun, TaskResult

_LOCATION_NAME = "desk"
_MIN_GOAL_IMAGE_DISTANCE_M = 3.0  # from the start


class DemoScenario:
    """The `run_*_steps` methods yield each step's success, so that the caller can stop at the first failure."""

    def __init__(self, run: LiveRun, video: VideoRecorder, start: Pose, goal: Pose) -> None:
        self._run = run
        self._video = video
        self._start = start
        self._goal = goal
        self._get_image = run.client.subscribe_latest(Image, "camera/image_raw")
        self._image_goal: tuple[np.ndarray, Pose] | None = None  # an RGB image, and the true pose of its capture

    def run_pose_goal_steps(self) -> Iterator[bool]:
        run = self._run
        first = self._run_step("1. Never seen before", self._goal, lambda: run.go_to(self._goal, is_unknown_maze=True))
        yield first.success
        home = self._run_step("2. Return home", self._start, lambda: run.return_home(self._start), self._capture_image)
        yield home.success
        second = self._run_step("3. Again, from memory", self._goal, lambda: run.go_to(self._goal))
        yield second.success
        print(f"Path length: {first.path_length:.1f} m with no map, {second.path_length:.1f} m with it.", flush=True)

    def run_restart_steps(self, restart_pose: Pose) -> Iterator[bool]:
        run = self._run
        run.client.send_name("name_place", _LOCATION_NAME)
        run.wait_until(lambda: _LOCATION_NAME in run.client.named_locations, "the name to be listed")
        print(f"This location is now named '{_LOCATION_NAME}'.", flush=True)
        goal = run.backend.pose
        grid = run.ground_truth.clearance
        timeout = compute_exploration_timeout(grid.cells.size * grid.resolution**2, run.max_speed)
        self._video.begin_scene()
        yield self._run_step("4. Explore", None, lambda: run.run_service_task("explore", timeout)).success
        print("The node is stopped, the robot is teleported, and a new node loads the memory file.", flush=True)
        run.restart_at(restart_pose)
        self._video.begin_scene()
        yield self._run_step("5. Relocalize", None, lambda: run.run_service_task("locate", timeout)).success
        yield self._run_step(f"6. Go to '{_LOCATION_NAME}'", goal, lambda: run.go_to_name(_LOCATION_NAME, goal)).success
        assert self._image_goal is not None
        image, goal = self._image_goal
        self._video.goal_image = image
        run_task = partial(run.go_to_image, image, goal, IMAGE_GOAL_RADIUS_M)
        yield self._run_step("7. Go to a photo", goal, run_task).success

    def _capture_image(self) -> None:
        """Keeps the last image that was captured far from the start, or else the first."""
        pose = self._run.backend.pose
        is_distant = pose.distance_to(self._start) > _MIN_GOAL_IMAGE_DISTANCE_M
        if (message := self._get_image()) and (self._image_goal is None or is_distant):
            self._image_goal = read_image(message), pose

    def _run_step(
        self,
        title: str,
        goal: Pose | None,
        run_task: Callable[[], EpisodeResult | TaskResult],
        callback: Callable[[], None] = lambda: None,
    ) -> EpisodeResult | TaskResult:
        self._video.begin_task(title, goal and self._run.to_odom_frame(goal))
        with tqdm(desc=title, bar_format="{desc}: {n:.1f} m driven [{elapsed}]", mininterval=1, leave=False) as bar:

            def on_spin() -> None:
                callback()
                self._video.record_frame(self._run.backend.time)
                bar.update(self._run.backend.path_length - bar.n)

            self._run.on_spin = on_spin
            result = run_task()
        self._run.on_spin = lambda: None
        print(f"{title}: {result}", flush=True)
        return result
