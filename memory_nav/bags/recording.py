"""A bag's sensor data, goals and commands as ordered events.

Times are seconds from the bag's start. Poses and points are in the odom frame, in meters and radians.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from memory_nav.bags import messages
from memory_nav.bags.messages import Record
from memory_nav.bags.reader import Bag, open_bag
from memory_nav.bags.time_sync import SensorClock, Timeline
from memory_nav.bags.topic_selection import assign_roles
from memory_nav.bags.trajectory import Trajectory
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, Velocity, compose_poses
from memory_nav.core.message_conversion import has_heading, read_image, read_intrinsics, read_pose, read_transform
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.sensor_data import CameraFrame


class OdometryEvent(NamedTuple):
    stamp: float
    pose: Pose


class ImageEvent(NamedTuple):
    """Decoded lazily, as most images are skipped. `decode_frame` raises ValueError, naming the cause."""

    stamp: float
    decode_frame: Callable[[], CameraFrame]
    header_stamp: float  # seconds on the camera's own clock


class ScanEvent(NamedTuple):
    stamp: float
    points: np.ndarray  # (beam_count, 2), NaN for an invalid range
    has_return: np.ndarray  # (beam_count,). Without a return, the point is the end of the beam's known free segment


class GoalEvent(NamedTuple):
    pose: Pose
    has_heading: bool


Event = OdometryEvent | ImageEvent | ScanEvent | GoalEvent | Velocity


_GOAL_LOOKAHEAD_M = 2.5
_GOAL_PERIOD_S = 2.0
_MIN_GOAL_DISTANCE_M = 0.3
_MAX_FREE_RANGE_M = 2.5  # beyond this, a beam without a return may have hit a dark surface
# For messages with equal times, which storage formats order differently.
_ROLE_ORDER = ("odom", "camera_info", "scan", "tf", "image", "goal", "cmd_vel")


class Recording:
    def __init__(self, bag: Bag, selected_topics: dict[str, str], robot: RobotProfile) -> None:
        self.bag = bag
        self.robot = robot
        self.topics_by_role = topics = assign_roles(bag, selected_topics, robot.topics)
        self.unreadable_counts: Counter[tuple[str, str]] = Counter()  # by topic and cause, in the last iteration
        self._timeline = Timeline(bag)
        poses = np.array(topics["odom"].poses).reshape(-1, 3)
        if not np.isfinite(poses).all(1).any() or not topics["image"].times:
            unreadable_topic = topics["odom" if topics["image"].times else "image"]
            raise UserError(f"no message on {unreadable_topic.name} can be read. {bag.describe_contents()}")
        self.clocks = {"odom": SensorClock(topics["odom"], self._timeline)}
        for role in ("image", "scan"):
            if role in topics and topics[role].times:
                self.clocks[role] = SensorClock(topics[role], self._timeline, self.clocks["odom"])
        self.trajectory = Trajectory(self.clocks["odom"].stamps, poses)
        self.duration = float(max(clock.arrival_times.max() for clock in self.clocks.values()))
        self.interval = 0.0, self.duration  # of the events that are yielded
        self._camera_info: Any = None
        self._odom_frame = "odom"
        self._base_frame = "base_link"
        self._odom_pose_by_frame: dict[str, Pose] = {}

    @property
    def is_calibrated(self) -> bool:
        return self._camera_info is not None and any(self._camera_info.k)

    def select_interval(self, start: float, duration: float) -> None:
        if start >= self.duration > 0:
            raise UserError(f"--start {start:g} is past the end of the bag, which lasts {self.duration:.1f} s")
        self.interval = start, start + duration if start + duration < self.duration else self.duration

    def iterate_events(self, title: str = "") -> Iterator[tuple[float, Event]]:
        """Yields (arrival time, event). A `title` enables the progress bar.

        If the bag has no goal topic, goals are generated from points ahead on the trajectory.
        """
        self.unreadable_counts.clear()
        self._odom_pose_by_frame.clear()
        self._camera_info = None
        with suppress(KeyError, ValueError):  # a recording may start between an image and its CameraInfo
            self._camera_info = self.topics_by_role["camera_info"].first_record.deserialize()
        next_goal_time = 0.0
        for now, role, record in self._iterate_ordered_records(title):
            if self.interval[1] < min(now, self.duration):
                break
            if now < self.interval[0] and role not in ("camera_info", "tf"):
                continue
            try:
                event = self._read_event(role, record, now)
            except ValueError as error:
                self.unreadable_counts[record.topic, str(error)] += 1
                continue
            if event is not None:
                yield now, event
            if isinstance(event, OdometryEvent) and "goal" not in self.topics_by_role and now >= next_goal_time:
                next_goal_time = now + _GOAL_PERIOD_S
                goal = Pose(*self.trajectory.get_points_ahead(event.stamp, _GOAL_LOOKAHEAD_M)[-1].tolist())
                if goal.distance_to(event.pose) > _MIN_GOAL_DISTANCE_M:
                    yield now, GoalEvent(goal, False)

    def _iterate_ordered_records(self, title: str) -> Iterator[tuple[float, str, Record]]:
        bag = self.bag
        roles = {(topic.name, topic.message_type): role for role, topic in self.topics_by_role.items()}
        if "goal" in self.topics_by_role:
            roles |= {(topic.name, messages.TRANSFORMS): "tf" for topic in bag.topics}
        records = tqdm(bag.iterate_records(), title, bag.count, disable=not title, unit=" messages", mininterval=2)
        entries = ((role, record) for record in records if (role := roles.get((record.topic, record.message_type))))
        now = 0.0
        for time, simultaneous_entries in groupby(entries, lambda entry: entry[1].time):
            now = max(now, float(self._timeline.convert_recorder_times(time)))
            for role, record in sorted(simultaneous_entries, key=lambda entry: _ROLE_ORDER.index(entry[0])):
                yield now, role, record

    def _read_event(self, role: str, record: Record, now: float) -> Event | None:
        if role == "image":
            return self._make_image_event(record, self.clocks[role].convert_stamp(record.read_stamp(), now))
        message = record.deserialize()
        if role == "odom":
            self._odom_frame = message.header.frame_id.lstrip("/")
            self._base_frame = message.child_frame_id.lstrip("/")
            stamp = self.clocks[role].convert_stamp(record.read_stamp(), now)
            return OdometryEvent(stamp, read_pose(message.pose.pose))
        if role == "scan":
            return self._make_scan_event(message, self.clocks[role].convert_stamp(record.read_stamp(), now))
        if role == "goal":
            return self._make_goal_event(message, now)
        if role == "cmd_vel":
            twist = getattr(message, "twist", message)
            return Velocity(twist.linear.x, twist.angular.z)
        if role == "camera_info":
            self._camera_info = message
            return None
        for stamped in message.transforms:
            if stamped.child_frame_id.lstrip("/") == self._odom_frame:
                self._odom_pose_by_frame[stamped.header.frame_id.lstrip("/")] = read_transform(stamped.transform)
        return None

    def _make_image_event(self, record: Record, stamp: float) -> ImageEvent:
        camera_info = self._camera_info

        @cache  # the error too, so that it is counted once however many Navigators read the frame
        def try_decode_frame() -> CameraFrame | ValueError:
            try:
                rgb = read_image(record.deserialize())
                return CameraFrame(stamp, rgb, read_intrinsics(camera_info, rgb, self.robot.camera))
            except ValueError as error:
                self.unreadable_counts[record.topic, str(error)] += 1
                return error

        def decode_frame() -> CameraFrame:
            if isinstance(result := try_decode_frame(), ValueError):
                raise result
            return result

        return ImageEvent(stamp, decode_frame, record.read_stamp() / 1e9)

    def _make_scan_event(self, scan: Any, stamp: float) -> ScanEvent:
        ranges = scan.ranges.astype(float)
        if not (len(ranges) and np.isfinite([scan.angle_min, scan.angle_increment, scan.time_increment]).all()):
            raise ValueError("a scan has no ranges, or a non-finite angle_min, angle_increment or time_increment")
        has_return = (ranges >= max(scan.range_min, 1e-3)) & (ranges < scan.range_max)
        free_ranges = np.where(ranges >= scan.range_max, min(scan.range_max, _MAX_FREE_RANGE_M), np.nan)
        ranges = np.where(has_return, ranges, free_ranges)
        beam_indices = np.arange(len(ranges))
        angles = scan.angle_min + scan.angle_increment * beam_indices
        endpoints = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), np.zeros(len(ranges))])
        mount = np.array([self.robot.lidar.pose if self.robot.lidar else Pose()])
        base_poses = self.trajectory.interpolate_poses(stamp + scan.time_increment * beam_indices)  # deskews the scan
        return ScanEvent(stamp, compose_poses(base_poses, compose_poses(mount, endpoints))[:, :2], has_return)

    def _make_goal_event(self, goal: Any, now: float) -> GoalEvent:
        frame = goal.header.frame_id.lstrip("/")
        odom_poses = self._odom_pose_by_frame | {"": Pose(), self._odom_frame: Pose()}
        odom_poses[self._base_frame] = self.trajectory.interpolate_pose(now).inverse()
        if frame not in odom_poses:
            raise ValueError(f"a goal is in frame '{frame}', and the bag has no transform to '{self._odom_frame}'")
        return GoalEvent(odom_poses[frame].between(read_pose(goal.pose)), has_heading(goal.pose))


@contextmanager
def open_recording(path: Path, selected_topics: dict[str, str], robot: RobotProfile) -> Iterator[Recording]:
    """`selected_topics`: the topic names that the user gave, by role."""
    with open_bag(path) as bag:
        yield Recording(bag, selected_topics, robot)
