"""The report's images, as data URLs."""

import base64

import cv2
import numpy as np

from memory_nav.core.camera import COLUMN_COUNT, VIEW_HEIGHT, slope_to_row
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.navigation.navigator import Navigator
from memory_nav.perception.visualization import draw_boundary

_SCAN_COLOR = (0, 200, 255)
_DRIVEN_PATH_COLOR = (0, 114, 178)
_PLANNED_PATH_COLOR = (230, 120, 0)
_ROBOT_COLOR = (20, 20, 20)
_PANEL_PX = 256
_LOCAL_MAP_SIZE_M = 5.0
_LOCAL_MAP_FORWARD_FRACTION = 0.7  # of the panel, in front of the robot
_MAX_MAP_SIZE_PX = 2000
_MAX_JPEG_BYTES = 16_000


def _make_data_url(image_format: str, encoded: np.ndarray) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _to_grayscale(cells: np.ndarray) -> np.ndarray:
    occupied, unknown = np.moveaxis(cells.astype(np.int16), -1, 0)
    return (255 - np.maximum(occupied, unknown // 4)).astype(np.uint8)


def render_map(occupancy: OccupancyGridMap, poses: np.ndarray) -> tuple[str, tuple[float, ...]]:
    """A PNG data URL, and its (left, top, width, height) in meters, with y down as in SVG. `poses` is (n, 3)."""
    known_points = occupancy.get_points((slice(0, None),) * 2, ~occupancy.get_unknown_mask())
    points = np.concatenate([known_points, poses[np.isfinite(poses[:, 0]), :2]])
    window = occupancy.get_window(points if len(points) else occupancy.origin[None], 0.5)
    image = _to_grayscale(occupancy.cells[window])[::-1]
    left, bottom = occupancy.origin + occupancy.resolution * np.array([window[1].start, window[0].start])
    height, width = occupancy.resolution * np.array(image.shape)
    scale = min(1.0, _MAX_MAP_SIZE_PX / max(image.shape))
    png = cv2.imencode(".png", cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))[1]
    return _make_data_url("png", png), (float(left), -float(bottom + height), float(width), float(height))


def render_frame(navigator: Navigator, scan_depths: np.ndarray, driven_path: np.ndarray) -> str:
    """A JPEG data URL of three panels: the view with its floor boundary, the local map, and the recalled keyframe."""
    observation = navigator.observation
    assert observation is not None
    view = draw_boundary(observation.view, observation.boundary_logits, observation.slope_scale)
    rows = slope_to_row(navigator.camera_extrinsics[0] / scan_depths) * len(view) / VIEW_HEIGHT
    for column in np.flatnonzero(np.isfinite(rows)):
        cv2.circle(view, (int((column + 0.5) * view.shape[1] / COLUMN_COUNT), int(rows[column])), 2, _SCAN_COLOR, -1)
    recalled = np.full((_PANEL_PX, _PANEL_PX, 3), 255, np.uint8)
    if (thumbnail := navigator.neural_map.write_head.retrieved_thumbnail) is not None:
        recalled[_PANEL_PX // 4 : -_PANEL_PX // 4] = cv2.resize(thumbnail, (_PANEL_PX, _PANEL_PX // 2))
    image = cv2.cvtColor(np.hstack([view, _render_local_map(navigator, driven_path), recalled]), cv2.COLOR_RGB2BGR)
    image = cv2.resize(image, None, fx=0.75, fy=0.75)
    for quality in (70, 45, 20, 5):
        if len(jpeg := cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]) <= _MAX_JPEG_BYTES:
            break
    return _make_data_url("jpeg", jpeg)


def _render_local_map(navigator: Navigator, driven_path: np.ndarray) -> np.ndarray:
    """The occupancy grid around the robot, with its heading up. `driven_path` is in the odom frame."""
    assert navigator.observation is not None
    odom_pose = navigator.observation.pose
    offsets = np.linspace(0, _LOCAL_MAP_SIZE_M, _PANEL_PX // 3)
    pose = navigator.map_to_odom.compose(odom_pose)
    corner = np.array([_LOCAL_MAP_FORWARD_FRACTION, 0.5]) * _LOCAL_MAP_SIZE_M
    points = pose.to_parent(corner - np.stack(np.meshgrid(offsets, offsets, indexing="ij"), -1))
    gray = _to_grayscale(navigator.neural_map.grid.occupancy.get_values(points))
    panel = cv2.cvtColor(cv2.resize(gray, (_PANEL_PX,) * 2), cv2.COLOR_GRAY2RGB)
    for line, color in (
        (odom_pose.to_local(driven_path), _DRIVEN_PATH_COLOR),
        (pose.to_local(navigator.path[:120]), _PLANNED_PATH_COLOR),
        (navigator.robot.outline, _ROBOT_COLOR),
    ):
        pixels = np.rint((corner - line)[:, ::-1] * _PANEL_PX / _LOCAL_MAP_SIZE_M).astype(np.int32)
        cv2.polylines(panel, [pixels], color == _ROBOT_COLOR, color, 2, cv2.LINE_AA)
    return panel
