"""The DNC neural map: a grid addressed by location, and keyframes addressed by content and by write order."""

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.camera import VIEW_HEIGHT, make_frustum_points, row_to_slope
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, compose_poses, compute_pose_distances
from memory_nav.core.location_names import MAX_NAME_COUNT, normalize_name, resolve_name
from memory_nav.core.robot_profile import CameraMount
from memory_nav.mapping.config import MappingConfig
from memory_nav.mapping.fusion import Fusion
from memory_nav.mapping.hazard_layer import HazardLayer
from memory_nav.mapping.history_layer import HistoryLayer
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M, DEPTHS_M, InverseSensorModel
from memory_nav.mapping.keyframe_memory import KeyframeData, KeyframeMemory, SubmapPose
from memory_nav.mapping.memory_head import MemoryHead
from memory_nav.mapping.neural_grid import NeuralGrid
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection
from memory_nav.models.place_controller import PlaceMemoryController


class NeuralMap:
    """Poses are in the map frame, and are the base's unless they are named `camera_pose`."""

    def __init__(
        self,
        fusion: Fusion,
        mount: CameraMount,
        row_count: int,
        key_width: int,
        device: torch.device,
        controller: PlaceMemoryController | None = None,
        config: MappingConfig = MappingConfig(),
    ) -> None:
        self._config = config
        self.grid = NeuralGrid(fusion, device, config)
        self.history = HistoryLayer(self.grid.occupancy, config)
        self.hazards = HazardLayer(self.grid)
        self.keyframes = KeyframeMemory(row_count, key_width, device, config)
        self.controller = controller
        self.write_head = self.create_head()
        self._locations: dict[str, SubmapPose] = {}  # separate from the rows, so that reusing a row loses no name
        # The frames at which rows and names were written. Those of an earlier run are 0, which no correction moves.
        self._keyframe_frames = np.zeros(row_count, int)
        self._name_frames: dict[str, int] = {}
        # While a transaction is open: the snapshot and the names from before it.
        self._committed: tuple[dict[str, dict[str, Tensor]], dict[str, SubmapPose]] | None = None
        self._mount = mount
        self._last_keyframe_pose: Pose | None = None
        self._camera_height = 0.0
        self.set_camera_height(mount.height)

    @property
    def can_relocalize(self) -> bool:
        return len(self.keyframes) >= self._config.min_relocalization_keyframe_count or bool(self._locations)

    def create_head(self) -> MemoryHead:
        return MemoryHead(self.keyframes, self.controller)

    def set_camera_height(self, height: float) -> None:
        """`height` is in meters. Updates `blind_zone_points`: (depths, COLUMN_COUNT, 2), in the camera frame."""
        if height == self._camera_height:
            return
        self._camera_height = height
        self._sensor_model = InverseSensorModel(height, self.grid.device, self._config)
        is_below_view = height / (DEPTHS_M - CELL_SIZE_M / 2).clip(1e-3) > row_to_slope(np.array(VIEW_HEIGHT))
        self.blind_zone_points = make_frustum_points(DEPTHS_M[is_below_view])
        max_depth = self._config.blind_zone_depth_factor * DEPTHS_M[is_below_view][-1]
        self._near_points = make_frustum_points(DEPTHS_M[max_depth >= DEPTHS_M])

    def write_view(
        self,
        pose: Pose,
        boundary_logits: Tensor,
        features: Tensor,
        visible_columns: Tensor | None = None,
        yaw: float = 0.0,
    ) -> None:
        """`boundary_logits`: (bins, columns). `features`: (features, columns). `visible_columns`: (columns,).

        A `yaw` in radians marks a side fan of the frame that was just written.
        """
        camera_pose = self._mount.get_camera_pose(pose).compose(Pose(yaw=yaw))
        frustum = self._sensor_model.compute_evidence(boundary_logits)
        # In the blind zone the camera sees over a low obstacle, and would erase it.
        is_unobstructed = torch.from_numpy(self.get_unobstructed_columns(camera_pose)).to(boundary_logits.device)
        frustum.visible_mask[: len(self.blind_zone_points)] &= is_unobstructed
        if visible_columns is not None:
            frustum.visible_mask.logical_and_(visible_columns)
        self.grid.write(frustum, features.T, camera_pose, is_new_frame=not yaw)

    def should_add_keyframe(self, pose: Pose, has_stopped: bool = False) -> bool:
        """A keyframe where the robot `has_stopped` lets it recognize that pose when it is switched on there."""
        last_pose = self._last_keyframe_pose
        spacing = self._config.parked_keyframe_spacing_m_rad if has_stopped else self._config.keyframe_spacing_m_rad
        return last_pose is None or last_pose.is_apart_from(pose, *spacing)

    def add_keyframe(self, pose: Pose, data: KeyframeData) -> None:
        """Call it after `write_view`."""
        row = self.write_head.add(
            self._to_submap_pose(pose, self.grid.active_index), data, pose, self.find_duplicate_keyframes(pose)
        )
        self._last_keyframe_pose = pose
        self._keyframe_frames[row] = self.grid.frame_count

    @property
    def keyframe_frame_indices(self) -> np.ndarray:
        return self._keyframe_frames[: len(self.keyframes)]

    def apply_correction(self, correction: TrajectoryCorrection) -> None:
        old_poses = self.get_keyframe_poses()
        new_poses = correction.transform_poses(old_poses, self.keyframe_frame_indices)
        old_locations = self.named_locations
        self.grid.apply_correction(correction)
        inverses = np.array([submap.anchor.inverse() for submap in self.grid.submaps])
        self.keyframes.set_poses(compose_poses(inverses[self.keyframes.values[:, 0].round().astype(int)], new_poses))
        for name, (index, _) in self._locations.items():
            pose = correction.get_transform(self.get_name_frame_index(name)).compose(old_locations[name])
            self._locations[name] = SubmapPose(index, self.grid.submaps[index].anchor.between(pose))
        if self._last_keyframe_pose:
            self._last_keyframe_pose = correction.get_transform(self.grid.frame_count).compose(self._last_keyframe_pose)
        self.history.apply_correction(correction, old_poses[:, :2], self.keyframe_frame_indices)
        self.hazards.apply_correction(correction)

    def find_duplicate_keyframes(self, pose: Pose) -> np.ndarray:
        """The rows of the keyframes that were taken at approximately `pose`."""
        distances, angles = compute_pose_distances(self.get_keyframe_poses(), pose)
        max_distance, max_angle = self._config.duplicate_tolerance_m_rad
        return np.flatnonzero((distances < max_distance) & (angles < max_angle))

    def get_keyframe_poses(self) -> np.ndarray:
        """(keyframes, 3), in row order."""
        values = self.keyframes.values
        anchors = np.array([submap.anchor for submap in self.grid.submaps]).reshape(-1, 3)
        return compose_poses(anchors[values[:, 0].round().astype(int)], values[:, 1:])

    def get_return_path(self) -> list[Pose]:
        """The keyframe poses from the newest to home."""
        return [Pose(*pose) for pose in self.get_keyframe_poses()[self.keyframes.get_return_rows()].tolist()]

    def reset_precedence(self) -> None:
        self.keyframes.reset_precedence()
        self._last_keyframe_pose = None
        self.write_head = self.create_head()

    @property
    def named_locations(self) -> dict[str, Pose]:
        return {name: self._to_map_pose(location) for name, location in sorted(self._locations.items())}

    def set_named_location(self, name: str, pose: Pose) -> None:
        """An existing name is moved to `pose`."""
        if (name := normalize_name(name)) not in self._locations and len(self._locations) >= MAX_NAME_COUNT:
            raise UserError(f"cannot add name '{name}': the limit is {MAX_NAME_COUNT} names; forget one first")
        # Names are saved at once, and the active submap may not be.
        self._locations[name] = self._to_submap_pose(pose, 0 if self._committed else self.grid.active_index)
        self._name_frames[name] = self.grid.frame_count

    def get_named_location(self, name: str) -> Pose:
        return self._to_map_pose(self._locations[resolve_name(name, self._locations)])

    def get_name_frame_index(self, name: str) -> int:
        return self._name_frames.get(resolve_name(name, self._locations), 0)

    def remove_named_location(self, name: str) -> None:
        del self._locations[name := resolve_name(name, self._locations)]
        self._name_frames.pop(name, None)

    @property
    def has_transaction(self) -> bool:
        return self._committed is not None

    def begin_transaction(self) -> None:
        """Until it ends, snapshots leave out every change but those to names. No correction may be applied."""
        self._committed = self.make_snapshot(), dict(self._locations)

    def commit_transaction(self) -> None:
        self._committed = None

    def roll_back_transaction(self, keep_names: bool = True) -> None:
        """Undoes the changes since `begin_transaction`. A removed name stays removed, even without `keep_names`."""
        if not self._committed:
            return
        snapshot, locations = self._committed
        self._committed = None
        source = self._locations if keep_names else locations
        locations = {name: source[name] for name in self._locations if name in source}
        dnc = self.keyframes.dnc
        self.keyframes = KeyframeMemory(dnc.rows, dnc.key_width, self.grid.device, self._config)
        self.write_head = self.create_head()
        self._keyframe_frames[:] = 0
        self._name_frames.clear()
        self.restore_snapshot(snapshot)
        self._locations = locations

    def make_snapshot(self) -> dict[str, dict[str, Tensor]]:
        """The whole state, by section of the memory file, as CPU tensors that are never modified afterwards."""
        locations = self._locations.items()
        names = {name: torch.tensor([index, *pose], dtype=torch.float64) for name, (index, pose) in locations}
        if self._committed:
            return self._committed[0] | {"names": names}
        return {
            "grid": self.grid.make_snapshot(),
            "places": self.keyframes.make_snapshot(),
            "names": names,
            "familiar": self.history.make_snapshot(),
            "hazards": self.hazards.make_snapshot(),
        }

    def restore_snapshot(self, snapshot: dict[str, dict[str, Tensor]], is_same_fusion: bool = True) -> None:
        self.grid.restore_snapshot(snapshot["grid"], is_same_fusion)
        self.keyframes.restore_snapshot(snapshot["places"])
        locations = snapshot["names"].items()
        self._locations = {name: SubmapPose(int(row[0]), Pose(*row[1:].tolist())) for name, row in locations}
        self._last_keyframe_pose = next(iter(self.get_return_path()), None)
        self.history.restore_snapshot(snapshot["familiar"])
        self.hazards.restore_snapshot(snapshot["hazards"])

    def get_unobstructed_columns(self, camera_pose: Pose) -> np.ndarray:
        """A mask (COLUMN_COUNT,) of the image columns that have no occupied cell in or just beyond the blind zone."""
        self.grid.occupancy.expand_to_include(camera_pose.xy[None], CELL_SIZE_M)
        cells = self.grid.occupancy.get_values(camera_pose.to_parent(self._near_points))
        return (cells[..., 0] < OCCUPIED_THRESHOLD).all(0)

    def _to_submap_pose(self, pose: Pose, submap_index: int) -> SubmapPose:
        return SubmapPose(submap_index, self.grid.submaps[submap_index].anchor.between(pose))

    def _to_map_pose(self, location: SubmapPose) -> Pose:
        return self.grid.submaps[location.submap_index].anchor.compose(location.pose)
