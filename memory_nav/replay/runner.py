"""The `replay` command: runs the Navigator on a bag, and writes the report files."""

import csv
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from memory_nav.bags.keyframes import make_no_frame_error
from memory_nav.bags.recording import Recording, open_recording
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write, write_json
from memory_nav.core.geometry import Velocity
from memory_nav.core.output_paths import check_output_path, read_header, read_json_keys
from memory_nav.core.robot_profile import load_profile
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.replay.assessment import assess_metrics
from memory_nav.replay.encoder_comparison import compare_encoders
from memory_nav.replay.frame_logger import FrameLogger
from memory_nav.replay.html_report import CheckpointResult, render_report
from memory_nav.replay.metrics import Metrics, compute_input_metrics, compute_navigator_metrics, get_recorded_velocities

_MAX_IMAGE_COUNT = 800
_CSV_NAMES = ("frames.csv", "frames_compared.csv")
_CSV_HEADER = (
    "time,x,y,yaw,state,reason,linear,angular,route_in_view,route_blocked_in_frame,route_blocked_on_map,"
    "missed_columns,false_columns,places,recorded_linear,recorded_angular,stamp,lost,map_x,map_y,map_yaw"
)


class ReplayOptions(NamedTuple):
    output_directory: Path
    output_memory: Path | None
    input_memory: Path | None
    interval: tuple[float, float]  # the start and the duration, in seconds


def replay_bag(bag: Path, topics: dict[str, str], configs: list[NavigatorConfig], options: ReplayOptions) -> Metrics:
    """Returns the contents of metrics.json. A second config is compared with the first."""
    output_directory, output_memory, input_memory, interval = options
    _check_outputs(bag, output_directory, output_memory)
    torch.set_num_threads(1)  # for a deterministic summation order
    cv2.setNumThreads(1)
    start_time = time.perf_counter()
    with open_recording(bag, topics, load_profile(configs[0].robot)) as recording:
        recording.select_interval(*interval)
        loggers = [FrameLogger(config, recording, _MAX_IMAGE_COUNT // len(configs), input_memory) for config in configs]
        output_directory.mkdir(parents=True, exist_ok=True)
        commands = _feed_events(recording, loggers)
    input_metrics = compute_input_metrics(recording, configs[0].stale_after)
    start, end = recording.interval
    results = []
    for logger in loggers:
        if not logger.records:
            raise make_no_frame_error(recording, logger.navigator.get_input_fault(end))
        velocities = get_recorded_velocities(recording, commands, np.array([record.time for record in logger.records]))
        metrics = compute_navigator_metrics(logger, velocities, end)
        if metrics["scan"] is None and metrics["encoder"] != "large":
            with open_recording(bag, topics, recording.robot) as reopened:
                reopened.select_interval(*interval)
                metrics["large_encoder"] = compare_encoders(reopened, configs[0].backbone, logger.navigator.encoder)
        metrics = {"verdict": assess_metrics(input_metrics | metrics, recording.robot.camera)} | metrics
        timing = _compute_timing(logger, (end - start) / (time.perf_counter() - start_time))
        results.append(CheckpointResult(logger, metrics, timing, velocities))
    metrics = input_metrics | results[0].metrics | ({"compared": results[1].metrics} if results[1:] else {})
    write_json(metrics, output_directory / "metrics.json")
    write_json(results[0].timing, output_directory / "timing.json")
    (output_directory / "frames_compared.csv").unlink(missing_ok=True)
    for name, result in zip(_CSV_NAMES, results, strict=False):
        _write_csv(output_directory / name, result)
    with atomic_write(output_directory / "report.html") as target:
        target.write_text(render_report(bag.resolve().name, input_metrics, results), "utf-8")
    if output_memory:
        loggers[0].navigator.save_map(output_memory)
    return metrics


def _check_outputs(bag: Path, output_directory: Path, memory_file: Path | None) -> None:
    if output_directory.resolve() == (bag.parent if bag.name == "metadata.yaml" else bag).resolve():
        raise UserError(f"--out {output_directory} is the bag itself, which is never changed; give another directory")
    format_checks: dict[str, Callable[[Path], bool]] = {
        "report.html": lambda path: b"<title>Replay of " in read_header(path),
        "metrics.json": lambda path: {"verdict", "frames_used"} <= read_json_keys(path),
        "timing.json": lambda path: "times_real_time" in read_json_keys(path),
        **dict.fromkeys(_CSV_NAMES, _is_frame_table),
    }
    for name, is_own_output in format_checks.items():
        check_output_path(output_directory / name, is_own_output)
    if memory_file:
        check_output_path(memory_file)
        if memory_file.resolve() in [(output_directory / name).resolve() for name in (".", *format_checks)]:
            raise UserError(f"--save-memory {memory_file} is a path of the report; give another file")


def _feed_events(recording: Recording, loggers: list[FrameLogger]) -> list[tuple[float, float, float]]:
    """Returns the recorded commands, as (time, linear, angular)."""
    commands = []
    for now, event in recording.iterate_events("replaying"):
        if isinstance(event, Velocity):
            commands.append((now, *event))
        for logger in loggers:
            logger.feed_event(now, event)
    return commands


def _compute_timing(logger: FrameLogger, real_time_factor: float) -> Metrics:
    median, p99 = (1000 * np.percentile(logger.session.frame_durations, (50, 99))).round(1).tolist()
    return {"frame_ms_median": median, "frame_ms_p99": p99, "times_real_time": round(real_time_factor, 1)}


def _is_frame_table(path: Path) -> bool:
    return b",places,recorded_linear,recorded_angular" in read_header(path)


def _write_csv(path: Path, result: CheckpointResult) -> None:
    def format_cell(value: Any) -> float | str:
        return value if isinstance(value, str) else "" if math.isnan(value) else round(value, 4)

    with atomic_write(path) as target, target.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_CSV_HEADER.split(","))
        columns = result.logger.records, result.recorded_velocities.tolist(), result.logger.map_poses.tolist()
        for (*fields, stamp, is_lost), velocity, map_pose in zip(*columns, strict=True):
            writer.writerow(map(format_cell, (*fields, *velocity, stamp, is_lost, *map_pose)))
