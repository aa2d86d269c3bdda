"""A robot and its camera in a floor plan. Sensor outputs are separate from ground truth, which is for scoring."""

from __future__ import annotations

import copy
from collections import deque

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.camera_faults import NO_CAMERA_FAULT, CameraFault
from memory_nav.sim.diff_drive import TICK_S, DiffDriveBase
from memory_nav.sim.library.library import AssetLibrary
from memory_nav.sim.rendering.appearance import randomize_lighting, sample_appearance
from memory_nav.sim.rendering.photo_appearance import sample_photo_appearance
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import Primitive

_JPEG_QUALITY_RANGE = (50, 96)
_TICKS_PER_FRAME = 2
_FRAME_PERIOD_S = TICK_S * _TICKS_PER_FRAME


class Simulator:
    """`start` is in the world frame, `image_size` is (width, height) in pixels, and `time` is in seconds.

    With a `library`, surfaces have its photographic textures and images are JPEG-compressed.
    """

    def __init__(
        self,
        floor_plan: FloorPlan,
        robot: RobotProfile,
        start: Pose,
        rng: Generator,
        image_size: tuple[int, int] | None = None,
        handicap: CameraFault = NO_CAMERA_FAULT,
        library: AssetLibrary | None = None,
        odometry_model: str = "typical",
    ) -> None:
        self.time = 0.0
        self._floor_plan = floor_plan
        self._robot = robot
        self._odometry_model = odometry_model
        self._appearance = (
            sample_photo_appearance(floor_plan, rng, library) if library else sample_appearance(floor_plan, rng)
        )
        self._renderer = Renderer(floor_plan, self._appearance)
        jpeg_quality = int(rng.integers(*_JPEG_QUALITY_RANGE)) if library else None
        self.camera = SimulatedCamera(handicap.get_true_mount(robot.camera), rng, image_size, jpeg_quality=jpeg_quality)
        self.base = DiffDriveBase(floor_plan, robot, start, rng, odometry_model)
        self._frame_stride = handicap.frame_stride
        self._image_queue: deque[tuple[float, np.ndarray] | None] = deque([None] * handicap.latency_frames)

    def make_relit_renderer(self, rng: Generator) -> Renderer:
        return Renderer(self._floor_plan, randomize_lighting(self._appearance, self._floor_plan, rng))

    def restart_with_new_lighting(self, start: Pose, rng: Generator) -> Simulator:
        """A copy with the same scene and camera, new lighting, and a new base at `start`."""
        simulator = copy.deepcopy(self)
        simulator._renderer = self.make_relit_renderer(rng)  # noqa: SLF001
        simulator.base = DiffDriveBase(self._floor_plan, self._robot, start, rng, self._odometry_model)
        return simulator

    def set_dynamic_obstacles(self, primitives: list[Primitive]) -> None:
        """Replaces the primitives that are not part of the floor plan. They cast no shadows."""
        self._renderer.set_dynamic_obstacles(primitives)
        self.base.set_dynamic_obstacles(primitives)

    def capture(self) -> np.ndarray:
        """The current RGB image (height, width, 3), without latency."""
        velocity = self.base.velocity
        return self.camera.capture(self._renderer, self.base.pose, velocity.angular, is_moving=any(velocity))

    def receive_image(self) -> tuple[float, np.ndarray] | None:
        """The (stamp, image) that arrives now, if any. Call it once per frame."""
        is_capture_frame = round(self.time / _FRAME_PERIOD_S) % self._frame_stride == 0
        self._image_queue.append((self.time, self.capture()) if is_capture_frame else None)
        return self._image_queue.popleft()

    def step(self, command: Velocity) -> None:
        """Advances by one frame period."""
        self.base.command = command
        for _ in range(_TICKS_PER_FRAME):
            self.base.tick()
        self.time += _FRAME_PERIOD_S

    def to_odom_frame(self, world_pose: Pose) -> Pose:
        """Converts a world pose to the current odom frame, in which goals are sent."""
        return self.base.odometry.compose(self.base.pose.between(world_pose))
