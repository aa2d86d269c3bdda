"""Faults of a real base and camera, applied to a simulated episode."""

import math
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from memory_nav.core.camera import make_camera_rotation
from memory_nav.core.geometry import Pose


def filter_images(episode, transform):
    """Passes every image through `transform`. Returns a function that removes it."""
    capture = episode.simulator.capture
    episode.simulator.capture = lambda: transform(capture())
    return lambda: setattr(episode.simulator, "capture", capture)


def add_noise(image, rng):
    return (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def make_stall_filter(name, recent_images, rng):
    """An image filter that never shows anything newer than `recent_images`."""
    counter = iter(range(10**6))

    def draw_clock(image):
        return cv2.putText(image.copy(), f"{next(counter):05}", (4, 14), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))

    return {
        "noise": lambda _: add_noise(recent_images[-1], rng),
        "clock overlay": lambda _: draw_clock(recent_images[-1]),
        "two buffers": lambda _: recent_images[next(counter) % 2 - 2],
        "ten buffers": lambda _: recent_images[next(counter) % 10 - 10],
        "noisy buffers": lambda _: add_noise(recent_images[next(counter) % 4 - 4], rng),
    }[name]


def make_delay_filter(frame_count):
    queue = deque(maxlen=frame_count + 1)
    return lambda image: queue.append(image) or queue[0]


def make_occlusion_filter(gray_level, rng, top=0.5, blur=1.0):
    def occlude_image(image):
        rows = np.arange(len(image))[:, None, None]
        opacity = ((rows - top * len(image)) / blur + 1).clip(0, 1)
        return add_noise(image * (1 - opacity) + gray_level * opacity, rng)

    return occlude_image


class SlipBarrier:
    """An invisible line at `x` that the robot cannot cross. Its wheels slip, and odometry keeps integrating."""

    def __init__(self, episode, x, y_range=(-math.inf, math.inf)):
        self.slip_distances = [0.0]  # meters, for each attempt
        self._base = episode.simulator.base
        self._x = x
        self._y_range = y_range
        self._tick = self._base.tick
        self._base.tick = self.tick

    def tick(self):
        before = self._base.pose
        self._tick()
        after = self._base.pose
        if before.x <= self._x < after.x and self._y_range[0] < after.y < self._y_range[1]:
            self._base.pose = before._replace(yaw=after.yaw)
            self.slip_distances[-1] += before.distance_to(after)
        elif self.slip_distances[-1] and after.x < self._x - 0.05:
            self.slip_distances.append(0.0)


def carry_robot(episode, target, duration, lift=0.0):
    """Moves the robot at constant speed to `target`, whatever its wheels do, with the camera raised by up to `lift`."""
    simulator = episode.simulator
    start = simulator.base.pose
    mount = simulator.camera.mount
    step_count = max(round(duration * 10), 1)
    for index in range(1, step_count + 1):
        simulator.base.pose = start.interpolate(target, index / step_count)
        simulator.camera.mount = replace(
            mount, height=mount.height + lift * min(index / 6, (step_count - index) / 6, 1)
        )
        episode.step()


def tilt_camera(episode, pitch_degrees, roll_degrees=0.0):
    episode.simulator.camera.rotation = make_camera_rotation(math.radians(pitch_degrees), math.radians(roll_degrees))


def step_until(episode, condition, timeout):
    deadline = episode.simulator.time + timeout
    while not condition():
        assert episode.simulator.time < deadline, episode.navigator.status
        assert not episode.simulator.base.collided
        episode.step()


def start_navigation(episode, goal, distance):
    """Names the start, so that the map persists, and drives `distance` meters toward `goal`."""
    episode.step()
    episode.navigator.name_current_location("start")
    episode.navigator.go_to(goal)
    step_until(episode, lambda: episode.simulator.base.path_length >= distance, 30)
    return episode


def get_position_error(episode, start):
    estimated_pose = start.compose(episode.navigator.map_to_odom.compose(episode.simulator.base.odometry))
    return estimated_pose.distance_to(episode.simulator.base.pose)


def add_heading_drift(episode, angle):
    """A gyroscope's bias changes the heading, and not the position."""
    episode.simulator.base.odometry = episode.simulator.base.odometry.compose(Pose(yaw=angle))
