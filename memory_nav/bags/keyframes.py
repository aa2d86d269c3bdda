"""Samples a recording's frames by the robot's motion."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from memory_nav.bags.recording import ImageEvent, Recording, ScanEvent
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.sensor_data import CameraFrame


class SampledFrame(NamedTuple):
    frame: CameraFrame
    pose: Pose
    scan: ScanEvent | None  # the latest


def sample_frames(recording: Recording, min_distance: float, min_angle: float, title: str) -> Iterator[SampledFrame]:
    """Yields a frame after each `min_distance` meters or `min_angle` radians. Raises UserError if there is none."""
    last_pose: Pose | None = None
    scan: ScanEvent | None = None
    trajectory = recording.trajectory
    for _, event in recording.iterate_events(title):
        if isinstance(event, ScanEvent):
            scan = event
        elif isinstance(event, ImageEvent) and trajectory.stamps[0] <= event.stamp <= trajectory.stamps[-1]:
            pose = trajectory.interpolate_pose(event.stamp)
            if last_pose is None or last_pose.is_apart_from(pose, min_distance, min_angle):
                with suppress(ValueError):  # counted in recording.unreadable_counts
                    yield SampledFrame(event.decode_frame(), last_pose := pose, scan)
    if last_pose is None:
        raise make_no_frame_error(recording)


def make_no_frame_error(recording: Recording, default_cause: str = "none has odometry from its time") -> UserError:
    """Names the most frequent decoding error of the image topic, or else `default_cause`."""
    image_topic = recording.topics_by_role["image"].name
    causes = (cause for (topic, cause), _ in recording.unreadable_counts.most_common() if topic == image_topic)
    return UserError(f"no image on {image_topic} can be used: {next(causes, default_cause)}")
