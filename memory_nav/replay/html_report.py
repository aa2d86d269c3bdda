"""Renders the replay report as one self-contained HTML page."""

import math
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from memory_nav.core.assets import ASSETS_DIRECTORY
from memory_nav.replay import visualization
from memory_nav.replay.frame_logger import FrameLogger
from memory_nav.replay.metrics import MAX_LIST_LENGTH, Metrics

_MAX_POINT_COUNT = 3000


class CheckpointResult(NamedTuple):
    """One column of the report."""

    logger: FrameLogger
    metrics: Metrics
    timing: Metrics
    recorded_velocities: np.ndarray  # (records, 2)


def _format_svg_path(xs: np.ndarray, ys: np.ndarray) -> str:
    """SVG path data with y up. A non-finite y starts a new subpath."""
    stride = len(xs) // _MAX_POINT_COUNT + 1
    parts = []
    command = "M"
    for x, y in zip(xs[::stride], ys[::stride], strict=True):
        parts += [f"{command}{x:.2f} {-y:.2f}"] if np.isfinite(y) else []
        command = "L" if np.isfinite(y) else "M"
    return "".join(parts)


def _make_axes(left: float, top: float, width: float, height: float) -> dict[str, Any]:
    """Ticks for a map's SVG box, in meters. They are 1, 2 or 5 times a power of ten apart."""
    size = max(width, height)
    step = next(factor * 10**power for power in count() for factor in (1, 2, 5) if factor * 10**power > size / 10)
    x_ticks, y_ticks = (
        list(range(math.ceil(start / step) * step, math.ceil(start + length), step))
        for start, length in ((left, width), (top, height))
    )
    return {"step": step, "x": x_ticks, "y": y_ticks, "font_size": round(size / 32, 3)}


def _make_column_context(result: CheckpointResult) -> dict[str, Any]:
    logger = result.logger
    records = logger.records
    poses = logger.map_poses
    times, linear, angular = np.array([(record.time, record.linear, record.angular) for record in records]).T

    def get_markers(indices: list[int]) -> list[list[float]]:
        points = poses[indices[:: len(indices) // _MAX_POINT_COUNT + 1], :2]
        return (points[np.isfinite(points[:, 0])] * (1, -1)).round(2).tolist()

    map_url, map_box = visualization.render_map(logger.navigator.persistent_map.grid.occupancy, poses)
    return {
        "name": logger.navigator.config.checkpoint or "shipped weights",
        "metrics": result.metrics,
        "timing": result.timing,
        "map_url": map_url,
        "map_box": map_box,
        "axes": _make_axes(*map_box),
        "trajectory": _format_svg_path(*poses[:, :2].T),
        "blocked_markers": get_markers([i for i, record in enumerate(records) if record.is_path_blocked_on_map]),
        "localization_markers": get_markers([index for index, _ in logger.localization_events]),
        "linear": _format_svg_path(times, linear),
        "angular": _format_svg_path(times, angular),
        "recorded_linear": _format_svg_path(times, result.recorded_velocities[:, 0]),
        "recorded_angular": _format_svg_path(times, result.recorded_velocities[:, 1]),
        "frames": [
            {
                "time": round(records[index].time, 2),
                "image": url,
                "pose": poses[index].round(2).tolist() if np.isfinite(poses[index, 0]) else None,
                "status": ": ".join(filter(None, (records[index].state, records[index].reason))),
            }
            for index, url in logger.image_urls.items()
        ],
    }


def render_report(bag_name: str, input_metrics: Metrics, results: list[CheckpointResult]) -> str:
    """The template receives dictionaries and scalars only, so it does not depend on Python attribute names."""
    loader = FileSystemLoader(ASSETS_DIRECTORY / "report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = lambda fraction: "no data" if fraction is None else f"{fraction:.1%}"
    navigator = results[0].logger.navigator
    return environment.get_template("report.html").render(
        bag_name=bag_name,
        inputs=input_metrics,
        columns=[_make_column_context(result) for result in results],
        robot=navigator.config.robot,
        max_speed=navigator.robot.limits.speed,
        max_turn_rate=navigator.robot.limits.turn_rate,
        max_list_length=MAX_LIST_LENGTH,
    )
