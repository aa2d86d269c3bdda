"""A simulated camera with the image artifacts of a low-cost sensor."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from memory_nav.core.camera import Intrinsics, make_camera_rotation
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import decode_compressed
from memory_nav.core.robot_profile import CameraMount
from memory_nav.sim.rendering.renderer import Renderer

_PITCH_JITTER_STD_RAD = math.radians(0.08)


class SimulatedCamera:
    """Exposure, tint, noise level, blur and glare are sampled once; pitch jitter and pixel noise for each frame.

    `size` is (width, height) in pixels, `roll` is in radians, and `jpeg_quality` is from 1 to 100.
    """

    def __init__(
        self,
        mount: CameraMount,
        rng: Generator,
        size: tuple[int, int] | None = None,
        roll: float = 0.0,
        jpeg_quality: int | None = None,
    ) -> None:
        width, height = size or mount.image_size
        self.mount = mount
        self.intrinsics = Intrinsics.from_fov(width, height, mount.get_fov_degrees(width, height))
        self._rng = rng
        self._jpeg_quality = jpeg_quality
        self.rotation = make_camera_rotation(math.radians(mount.pitch_degrees), roll)
        gamma_curve = np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.55, 1.2)
        tone_curve = 255 * gamma_curve * rng.uniform(0.65, 1.25) * rng.uniform(0.9, 1.1, 3)
        self._tone_lut = tone_curve.clip(0, 255).astype(np.uint8)[None]
        self._blur_sigma = float(rng.choice([0.0, rng.uniform(0.4, 1.1)]))
        self._exposure_time = rng.choice([0.0, rng.uniform(0.003, 0.02)])
        # Each frame crops its noise from this double-height buffer at a random row offset.
        self._noise = rng.integers(0, rng.choice([1, 5, 12]), (2 * height, width, 3), np.uint8)
        self._glare = np.zeros((height, width, 3), np.uint8)
        self._glare_heading = rng.uniform(0, math.tau) if rng.random() < 0.3 else None
        if self._glare_heading is not None:
            axes = zip((height, width), rng.uniform(0.2, 0.8, 2), rng.uniform(0.06, 0.25, 2), strict=True)
            profiles = [np.exp(-(((np.linspace(0, 1, count) - mean) / scale) ** 2)) for count, mean, scale in axes]
            self._glare[:] = (rng.uniform(40, 130) * np.outer(*profiles))[..., None]

    def capture(self, renderer: Renderer, pose: Pose, turn_rate: float = 0.0, is_moving: bool = False) -> np.ndarray:
        """RGB (height, width, 3) for the robot at `pose` in the world frame. `turn_rate` (rad/s) adds motion blur."""
        pitch_jitter = self._rng.normal(0, _PITCH_JITTER_STD_RAD) if is_moving else 0.0
        intrinsics = replace(self.intrinsics, cy=self.intrinsics.cy + self.intrinsics.fy * pitch_jitter)
        image = renderer.render(self.mount.get_camera_pose(pose), self.mount.height, intrinsics, self.rotation)
        motion_blur_width = round(abs(turn_rate) * self._exposure_time * self.intrinsics.fx / 2) * 2 + 1
        if motion_blur_width > 1:
            image = cv2.blur(image, (motion_blur_width, 1))
        if self._blur_sigma:
            image = cv2.GaussianBlur(image, (5, 5), self._blur_sigma)
        image = cv2.LUT(image, self._tone_lut)
        if self._glare_heading is not None:
            image = cv2.addWeighted(image, 1.0, self._glare, max(0.0, math.cos(pose.yaw - self._glare_heading)), 0)
        offset = self._rng.integers(len(image))
        image = cv2.add(image, self._noise[offset : offset + len(image)])
        if self._jpeg_quality is None:
            return image
        _, jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, self._jpeg_quality])
        return decode_compressed(jpeg.tobytes())
