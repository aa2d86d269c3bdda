"""The true floor boundary in a lens view: the nearest point of each column at which a body would collide or fall."""

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS, LENS_COLUMN_COUNT, LENS_WIDTH, LensView, row_to_lens_bin
from memory_nav.core.robot_profile import CameraMount
from memory_nav.sim import raycast
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import make_primitive_table

_RAYS_PER_COLUMN = 3
_DOWN = np.array([0.0, 1.0, 0.0])


class BoundaryLabeler:
    def __init__(self, plan: FloorPlan, lens_view: LensView, mount: CameraMount) -> None:
        self._tables = [make_primitive_table(plan.get_hazards(ratio * mount.height)) for ratio in BODY_HEIGHT_RATIOS]
        self._pinhole = lens_view.pinhole
        self._height = mount.height
        self._top_slope, self._bottom_slope = lens_view.get_slope_range(mount.pitch_degrees)
        ray_count = LENS_COLUMN_COUNT * _RAYS_PER_COLUMN
        columns = (np.arange(ray_count) + 0.5) * LENS_WIDTH / ray_count - 0.5
        self._rays = self._pinhole.unproject(np.column_stack([columns, np.zeros(ray_count)]))

    def compute_bins(self, camera_pose: Pose, rotation: np.ndarray) -> np.ndarray:
        """(bodies, LENS_COLUMN_COUNT) for a camera with `rotation`. NaN where an overhang may be above the view."""
        # On level axes. Every column's plane contains the camera's y axis, so its floor line starts where that ends.
        y_axis = rotation[1]
        origin = y_axis * self._height / y_axis[1]
        directions = np.cross(np.cross(y_axis, self._rays @ rotation), _DOWN)
        directions /= directions[:, 2:]
        origin_pose = camera_pose.compose(Pose(origin[2], -origin[0]))
        tangents = np.ascontiguousarray(directions[:, 0])
        tables = (self._select_visible(table, camera_pose) for table in self._tables)
        depths = np.stack([raycast.cast_rays(table, *origin_pose, tangents) for table in tables])
        points = (origin + depths[..., None] * directions) @ rotation.T
        bins = row_to_lens_bin(points[..., 1] / points[..., 2].clip(1e-6) * self._pinhole.fy + self._pinhole.cy)
        bins = bins.reshape(len(depths), LENS_COLUMN_COUNT, -1).max(2)
        view_tops = self._height - self._top_slope * (depths + origin[2]).reshape(*bins.shape, -1).min(2)
        is_above_view = view_tops < self._height * np.array(BODY_HEIGHT_RATIOS)[:, None]
        return np.where(is_above_view & (bins > bins[0]), np.nan, bins)

    def _select_visible(self, table: np.ndarray, camera_pose: Pose) -> np.ndarray:
        """Omits what lies wholly below the view or behind the camera."""
        cos = np.cos(camera_pose.yaw)
        sin = np.sin(camera_pose.yaw)
        forward = (table[:, raycast.X] - camera_pose.x) * cos + (table[:, raycast.Y] - camera_pose.y) * sin
        far = forward + np.hypot(table[:, raycast.HALF_X], table[:, raycast.HALF_Y])
        return table[(far > 0) & (table[:, raycast.TOP] > self._height - self._bottom_slope * far)]
