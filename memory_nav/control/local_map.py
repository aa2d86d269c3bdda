"""The state around the robot that is derived from the active map, and never saved."""

from weakref import WeakKeyDictionary

from memory_nav.control.blind_zone_tracker import BlindZoneTracker
from memory_nav.control.config import ControlConfig
from memory_nav.control.controller import ControlRequest
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.look_around import LookAroundBehavior
from memory_nav.control.recovery import PoseHistory
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.perception.pipeline import FloorObservation
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.costmap import Costmap


class LocalMap:
    """The costmap, the blind zone's obstacles and the recent poses, all in the map frame."""

    _look_around: LookAroundBehavior

    def __init__(
        self, neural_map: NeuralMap, robot: RobotProfile, planning_config: PlanningConfig, config: ControlConfig
    ) -> None:
        self._robot = robot
        self._planning_config = planning_config
        self._config = config
        # A costmap is refreshed incrementally, so each map keeps its own while another is active.
        self._costmaps: WeakKeyDictionary[NeuralMap, Costmap] = WeakKeyDictionary()
        self.reset(neural_map)

    @property
    def has_observation(self) -> bool:
        return bool(self._pose_history.poses)

    def reset(self, neural_map: NeuralMap) -> None:
        self._select_costmap(neural_map)
        self._blind_zone = BlindZoneTracker(neural_map, self._robot, self._config.blind_zone_tracker)
        self._pose_history = PoseHistory(self.costmap.occupancy, self._robot.sweep_radius, self._config.pose_history)

    def apply_transform(self, neural_map: NeuralMap, transform: Pose) -> None:
        """Follows a loop closure or a relocalization, after which `neural_map` is active."""
        occupancy = neural_map.grid.occupancy
        self._blind_zone.apply_transform(neural_map, transform)
        self._pose_history.apply_transform(occupancy, transform)
        if self.costmap.occupancy is not occupancy:
            self._select_costmap(neural_map)
            if self.has_observation:
                self._reset_look_around(transform.compose(self._look_around.start))

    def update(self, observation: FloorObservation, pose: Pose, may_be_reversing: bool) -> None:
        """`pose`: the base's at the observation, in the map frame."""
        if self._config.blind_zone_tracker.enabled:
            self._blind_zone.update(self._robot.camera.get_camera_pose(pose), observation.boundary_logits)
        if not self.has_observation:
            self._reset_look_around(pose)
        self._pose_history.add_pose(pose, may_be_reversing)

    def make_request(
        self, dt: float, pose: Pose, odom_pose: Pose, last_command: Velocity, speed_range: tuple[float, float]
    ) -> ControlRequest:
        """`speed_range`: the linear velocities that the base permits, in m/s."""
        config = self._config.footprint_checker
        checker = FootprintCollisionChecker.from_map(
            self.costmap.occupancy, pose, self._robot.outline, self._blind_zone.points, speed_range, config
        )
        poses = self._pose_history.poses
        return ControlRequest(dt, pose, odom_pose, last_command, checker, self.costmap, self._look_around, poses)

    def _reset_look_around(self, start: Pose) -> None:
        self._look_around = LookAroundBehavior(self.costmap.occupancy, self._robot, start, self._config.look_around)

    def _select_costmap(self, neural_map: NeuralMap) -> None:
        if neural_map not in self._costmaps:
            occupancy = neural_map.grid.occupancy
            self._costmaps[neural_map] = Costmap(occupancy, self._robot, neural_map.history, self._planning_config)
        self.costmap = self._costmaps[neural_map]
