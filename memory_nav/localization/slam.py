"""Writes observations into the map, and owns `map -> odom` and the localization state.

While it relocalizes in a saved map, the robot drives on a scratch map, and the saved one stays unchanged.
After a fix it writes to the saved map in a transaction, which later views commit or roll back.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.sensor_data import Hazard, HazardType
from memory_nav.localization.config import LocalizationConfig
from memory_nav.localization.kidnap_detector import KidnapDetector, is_same_view
from memory_nav.localization.loop_closure import LoopCloser
from memory_nav.localization.odometry_tracker import OdometryTracker
from memory_nav.localization.place_matcher import PlaceMatcher, PlaceQuery
from memory_nav.localization.relocalizer import FixStatus, Relocalizer
from memory_nav.mapping.hazard_layer import locate_contact
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection
from memory_nav.perception.pipeline import FloorObservation

NOT_LOCALIZED_REASON = (
    "the robot is not yet sure where it is in its memory; call locate, or clear_memory in a new building"
)


class SlamUpdate(NamedTuple):
    """What one observation changed."""

    pose: Pose  # of the base, in the map frame
    correction: TrajectoryCorrection | None  # from a loop closure
    map_transform: Pose | None  # from the scratch map to the saved one, if the robot has just relocalized
    is_newly_lost: bool
    is_loop_detected: bool  # whether or not it led to a correction


class Slam:
    """It localizes on filtered odometry, which `odometry_tracker` provides."""

    def __init__(
        self,
        create_map: Callable[[], NeuralMap],
        place_matcher: PlaceMatcher,
        robot: RobotProfile,
        config: LocalizationConfig,
    ) -> None:
        self.place_matcher = place_matcher
        self._create_map = create_map
        self._robot = robot
        self._config = config
        self._recent_observations: deque[FloorObservation] = deque(maxlen=config.slam.replayed_observation_count)
        self.odometry_tracker = OdometryTracker(robot.camera, config)
        self.active_map = create_map()
        self.set_map(self.active_map)

    @property
    def map_to_odom(self) -> Pose:
        """The odom frame's pose in the map frame."""
        return self._map_to_filtered.compose(self.odometry_tracker.filtered_to_odom)

    @property
    def is_lost(self) -> bool:
        return self._saved_map is not None

    @property
    def persistent_map(self) -> NeuralMap:
        """The map that holds the named locations, and is saved."""
        return self._saved_map or self.active_map

    def require_localized_map(self) -> NeuralMap:
        if self.is_lost:
            raise UserError(NOT_LOCALIZED_REASON)
        return self.active_map

    def set_map(self, neural_map: NeuralMap) -> None:
        """The frame of `neural_map` must be the current odom frame."""
        self.active_map.roll_back_transaction()
        self.active_map = neural_map
        self._map_to_filtered = self.odometry_tracker.filtered_to_odom.inverse()
        self._saved_map: NeuralMap | None = None
        self._relocalizer: Relocalizer | None = None
        self._loop_closer: LoopCloser | None = None
        self._kidnap_detector: KidnapDetector | None = None
        self._state_before_kidnap: tuple[Pose, LoopCloser | None, Relocalizer | None] | None = None
        self._may_be_unmoved = False
        self._recent_observations.clear()
        self.odometry_tracker.reset()

    def start_relocalization(self, saved_map: NeuralMap, may_be_unmoved: bool = False) -> None:
        """`may_be_unmoved`: the robot was last used with this map, and may still stand at its newest keyframe."""
        self.set_map(self._create_map())
        if saved_map.can_relocalize:
            self._saved_map = saved_map
            self._relocalizer = Relocalizer(saved_map, self.place_matcher)
            self._may_be_unmoved = may_be_unmoved

    def set_pose(self, odom_pose: Pose, map_pose: Pose) -> None:
        """Takes a user's estimate as a fix in the persistent map."""
        if not self.persistent_map.can_relocalize:
            raise UserError("the memory is still too small for a pose in it to mean anything")
        self.start_relocalization(self.persistent_map)
        self._apply_fix(map_pose.compose(self.filter_odometry(odom_pose).inverse()))

    def adopt_scratch_map(self) -> None:
        map_to_filtered = self._map_to_filtered
        self.set_map(self.active_map)
        self._map_to_filtered = map_to_filtered

    def filter_odometry(self, odom_pose: Pose) -> Pose:
        return self.odometry_tracker.filtered_to_odom.compose(odom_pose)

    def reject_odometry(self, start: Pose, end: Pose) -> None:
        """The robot did not move while odometry went from `start` to `end`."""
        self.odometry_tracker.reject_motion(start, end)

    def mark_hazard(self, odom_pose: Pose, hazard: Hazard) -> None:
        config = self._config.slam
        is_bump = hazard.hazard_type is HazardType.BUMP
        contact = locate_contact(self.map_to_odom.compose(odom_pose), self._robot.outline, hazard.bearing)
        self.active_map.hazards.add_mark(
            contact, config.bump_half_length_m if is_bump else config.barrier_half_length_m
        )

    def unmark_hazards(self, odom_pose: Pose) -> None:
        position = self.map_to_odom.compose(odom_pose).xy
        self.active_map.hazards.remove_marks_near(position, self._robot.sweep_radius + CELL_SIZE_M)

    def update(self, observation: FloorObservation, is_parked: bool = False) -> SlamUpdate:
        """Localizes and maps one observation. `is_parked`: the robot has no goal."""
        self.odometry_tracker.update(observation)
        was_lost = self.is_lost
        previous_map_to_odom = self.map_to_odom
        previous_candidate = self._loop_closer and self._loop_closer.last_candidate
        filtered = observation._replace(pose=self.filter_odometry(observation.pose))
        correction = None
        if not self._update_kidnap_detection(filtered, is_parked):
            correction = self._update_map(filtered, self._localize(filtered))
        pose = self.map_to_odom.compose(observation.pose)
        self._update_layers(pose, is_parked)
        candidate = self._loop_closer and self._loop_closer.last_candidate
        return SlamUpdate(
            pose,
            correction,
            self.map_to_odom.compose(previous_map_to_odom.inverse()) if was_lost and not self.is_lost else None,
            is_newly_lost=self.is_lost and not was_lost,
            is_loop_detected=candidate is not None and candidate is not previous_candidate,
        )

    def _localize(self, observation: FloorObservation) -> PlaceQuery | None:
        """Finds, refines or takes back the pose in a saved map. Returns the observation's query, if it needed one."""
        camera_pose = self._robot.camera.get_camera_pose(observation.pose)
        relocalizer = self._relocalizer
        if not relocalizer or not ((is_new_view := relocalizer.should_add_view(camera_pose)) or self._may_be_unmoved):
            return None
        query = self.place_matcher.make_query(observation)
        if self._may_be_unmoved and self._try_last_pose(observation.pose, query):
            return query
        if is_new_view and self.is_lost:
            self._recent_observations.append(observation._replace(visual_frame=None))
            self._may_be_unmoved &= len(self._recent_observations) == 1
            if map_to_filtered := relocalizer.relocalize(camera_pose, query):
                self._apply_fix(map_to_filtered)
        elif is_new_view:
            self._map_to_filtered = relocalizer.track(camera_pose, query, self._map_to_filtered)
            if relocalizer.status is FixStatus.CONFIRMED:
                self.active_map.commit_transaction()
            elif relocalizer.status is FixStatus.REFUTED:
                self.active_map.roll_back_transaction(keep_names=False)
                self.start_relocalization(self.active_map)
                self._relocalizer = relocalizer  # its views rule out the same fix
        return query

    def _try_last_pose(self, filtered_pose: Pose, query: PlaceQuery) -> bool:
        saved_map = self.persistent_map
        row = saved_map.keyframes.newest_row
        last_view = saved_map.keyframes.get_data(row)
        if is_unmoved := is_same_view(last_view, query.keyframe_data, self._config.kidnap_detector, is_relit=True):
            self._apply_fix(Pose(*saved_map.get_keyframe_poses()[row].tolist()).compose(filtered_pose.inverse()))
        return is_unmoved

    def _apply_fix(self, map_to_filtered: Pose) -> None:
        saved_map = self.persistent_map
        saved_map.begin_transaction()
        assert self._relocalizer is not None
        self._relocalizer.begin_check()
        for mark in self.active_map.hazards.marks:
            pose = map_to_filtered.compose(self._map_to_filtered.between(mark.pose))
            saved_map.hazards.add_mark(pose, mark.half_length)
        self.active_map = saved_map
        self._saved_map = None
        self._may_be_unmoved = False
        self._map_to_filtered = map_to_filtered
        saved_map.reset_precedence()
        while self._recent_observations:  # the saved map lacks obstacles that were placed beside the robot since
            self._write_observation(self._recent_observations.popleft())

    def _update_map(self, observation: FloorObservation, query: PlaceQuery | None) -> TrajectoryCorrection | None:
        pose = self._write_observation(observation)
        has_stopped = self._kidnap_detector is not None and self._kidnap_detector.has_just_settled
        if not self.active_map.should_add_keyframe(pose, has_stopped):
            return None
        query = query or self.place_matcher.make_query(observation)
        self.active_map.add_keyframe(pose, query.keyframe_data)
        can_close_loop = self._config.loop_closure.enabled and not (self.is_lost or self.active_map.has_transaction)
        return self._close_loop(observation.pose, query) if can_close_loop else None

    def _update_layers(self, pose: Pose, is_parked: bool) -> None:
        self.active_map.history.mark_inspected(pose)
        if is_parked:  # teleoperating the robot onto a mark shows that the obstacle is gone
            self.active_map.hazards.remove_marks_near(pose.xy, CELL_SIZE_M)

    def _update_kidnap_detection(self, observation: FloorObservation, is_parked: bool) -> bool:
        """Returns whether a kidnap is suspected. Only a parked robot is checked: people cross a driving one's view."""
        detector = self._kidnap_detector
        if not is_parked or not detector or detector.has_moved(observation.pose):
            is_monitored = is_parked and not self.is_lost and self.active_map.can_relocalize
            config = self._config.kidnap_detector
            self._kidnap_detector = KidnapDetector(observation.pose, config) if is_monitored else None
            self._state_before_kidnap = None
            return False
        detector.update(self.place_matcher.make_query(observation).keyframe_data)
        if detector.is_kidnapped and not self._state_before_kidnap:
            state = self._map_to_filtered, self._loop_closer, self._relocalizer
            self.start_relocalization(self.active_map)
            position = self._map_to_filtered.compose(observation.pose).xy
            self.active_map.grid.occupancy.expand_to_include(position[None], self._config.slam.scratch_map_margin_m)
            self._kidnap_detector = detector
            self._state_before_kidnap = state
        elif self._state_before_kidnap and not detector.is_kidnapped:
            state = self._state_before_kidnap
            self.set_map(self.persistent_map)
            self._map_to_filtered, self._loop_closer, self._relocalizer = state
            if self._relocalizer and self._relocalizer.status is FixStatus.PROVISIONAL:
                self.active_map.begin_transaction()
        return detector.is_suspicious

    def _close_loop(self, filtered_pose: Pose, query: PlaceQuery) -> TrajectoryCorrection | None:
        neural_map = self.active_map
        if not self._loop_closer:
            camera_offset = self._robot.camera.get_camera_pose(Pose())
            self._loop_closer = LoopCloser(neural_map, self.place_matcher, camera_offset, self._config)
        correction = self._loop_closer.add_keyframe(filtered_pose, self._map_to_filtered.compose(filtered_pose), query)
        if correction:
            neural_map.apply_correction(correction)
            self._map_to_filtered = correction.get_transform(neural_map.grid.frame_count).compose(self._map_to_filtered)
        return correction

    def _write_observation(self, observation: FloorObservation) -> Pose:
        pose = self._map_to_filtered.compose(observation.pose)
        self.active_map.set_camera_height(observation.scaled_height)
        logits = observation.boundary_logits
        self.active_map.write_view(pose, logits, observation.features, observation.visible_columns)
        for fan in observation.side_fans:
            self.active_map.write_view(pose, fan.logits, observation.features, fan.visible_columns, fan.yaw)
        return pose
