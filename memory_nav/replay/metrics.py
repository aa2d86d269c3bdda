"""The contents of metrics.json. They depend on the messages alone, not on the bag format or the machine's speed."""

import math
from typing import Any

import numpy as np

from memory_nav.bags.recording import Recording
from memory_nav.bags.time_sync import SensorClock
from memory_nav.core.geometry import normalize_angle
from memory_nav.replay.frame_logger import FrameLogger
from memory_nav.replay.reference_labels import compute_fraction
from memory_nav.replay.session import StopChange

Metrics = dict[str, Any]
MAX_LIST_LENGTH = 20
_MAX_COMMAND_LATENCY_S = 0.08  # a live node's command follows its frame by less than this
_AGREEMENT_TOLERANCE = (0.05, 0.3)  # m/s and rad/s


def compute_input_metrics(recording: Recording, stale_after: float) -> Metrics:
    bag = recording.bag
    roles = {(topic.name, topic.message_type): role for role, topic in recording.topics_by_role.items()}
    return {
        "frames": recording.topics_by_role["image"].count,
        "seconds": round(recording.duration, 2),
        "interval": [round(time, 2) for time in recording.interval],
        "metres": round(recording.trajectory.length, 2),
        "messages": bag.count,
        "topics": [
            {"name": name, "type": message_type, "count": count, "role": roles.get((name, message_type))}
            for name, message_type, count in ((topic.name, topic.message_type, topic.count) for topic in bag.topics)
        ],
        "losses": bag.data_loss_warnings,
        "unreadable": [
            {"topic": topic, "cause": cause, "count": count}
            for (topic, cause), count in recording.unreadable_counts.most_common()
        ],
        "camera_calibrated": recording.is_calibrated,
        "sensors": {role: _compute_sensor_metrics(clock, stale_after) for role, clock in recording.clocks.items()},
        "odometry_jumps": [round(stamp, 2) for stamp in recording.trajectory.jump_times],
    }


def _compute_sensor_metrics(clock: SensorClock, stale_after: float) -> Metrics:
    gaps = np.diff(np.sort(clock.arrival_times))
    return {
        "rate": round(len(gaps) / gaps.sum(), 2) if gaps.any() else 0.0,
        "longest_gap": round(float(gaps.max(initial=0)), 3),
        "long_gaps": int((gaps > stale_after).sum()),
        "ahead_of_bag": round(clock.offset, 3),
        "ahead_of_odometry": round(clock.lead, 3),
        "agrees_with_odometry": clock.is_synchronized,
        "steady": clock.is_steady,
    }


def get_recorded_velocities(
    recording: Recording, commands: list[tuple[float, float, float]], times: np.ndarray
) -> np.ndarray:
    """(len(times), 2) in m/s and rad/s: the command active just after each time, or the odometry velocity if none."""
    if commands:
        table = np.array([(-np.inf, 0, 0), *commands])
        return table[np.searchsorted(table[:, 0], times + _MAX_COMMAND_LATENCY_S, "right") - 1, 1:]
    poses = recording.trajectory.interpolate_poses(times)
    dx, dy, dyaw = (recording.trajectory.interpolate_poses(times + 0.2) - poses).T
    return np.column_stack([dx * np.cos(poses[:, 2]) + dy * np.sin(poses[:, 2]), normalize_angle(dyaw)]) / 0.2


def compute_navigator_metrics(logger: FrameLogger, recorded: np.ndarray, end_time: float) -> Metrics:
    records = logger.records
    navigator = logger.navigator
    frame_count = sum(record.is_path_in_view for record in records)
    height, pitch_degrees = navigator.camera_extrinsics
    turn_scale, bias = navigator.odometry_calibration
    return {
        "encoder": navigator.encoder.name,
        "frames_used": len(records),
        "skipped_frames": navigator.skipped_frame_count,
        "scan": logger.range_errors.compute_metrics() if logger.range_errors.frame_count else None,
        "driven_floor": {
            "frames": frame_count,
            "blocked_in_frame": compute_fraction(
                sum(record.is_path_blocked_in_frame for record in records), frame_count
            ),
            "blocked_on_map": compute_fraction(sum(record.is_path_blocked_on_map for record in records), frame_count),
        },
        "commands": _compare_commands(np.array([(record.linear, record.angular) for record in records]), recorded),
        "places": len(navigator.persistent_map.keyframes),
        "recognitions": [{"time": round(records[i].time, 2), "what": text} for i, text in logger.localization_events],
        "stops": _summarize_stops(logger.session.stop_changes, records[0].time, end_time),
        "odometry_correction": {"turn_scale": round(turn_scale, 4), "degrees_per_metre": round(math.degrees(bias), 3)},
        "mount": {"height": round(height, 4), "pitch_degrees": round(pitch_degrees, 2)},
    }


def _compare_commands(commands: np.ndarray, recorded: np.ndarray) -> Metrics | None:
    errors = np.abs(commands - recorded)
    if not len(errors := errors[np.isfinite(errors).all(1)]):
        return None
    linear, angular = errors.mean(0).round(4).tolist()
    agreement = compute_fraction((errors <= _AGREEMENT_TOLERANCE).all(1).sum(), len(errors))
    return {"frames": len(errors), "linear_difference": linear, "angular_difference": angular, "agreeing": agreement}


def _summarize_stops(changes: list[StopChange], first_frame_time: float, end_time: float) -> list[Metrics]:
    """Grouped by cause, longest total first. The wait for the first frame is excluded."""
    intervals_by_cause: dict[tuple[str, bool], list[tuple[float, float]]] = {}
    stop_ends = [*(change[0] for change in changes[1:]), end_time]
    for (start, cause, is_input_fault), stop_end in zip(changes, stop_ends, strict=False):
        if cause and stop_end > first_frame_time:
            intervals_by_cause.setdefault((cause, is_input_fault), []).append((start, stop_end - start))
    stops: list[Metrics] = [
        {
            "cause": cause,
            "bad_input": is_input_fault,
            "count": len(intervals),
            "seconds": round(sum(length for _, length in intervals), 2),
            "times": [round(start, 2) for start, _ in intervals[:MAX_LIST_LENGTH]],
        }
        for (cause, is_input_fault), intervals in intervals_by_cause.items()
    ]
    return sorted(stops, key=lambda stop: -stop["seconds"])
