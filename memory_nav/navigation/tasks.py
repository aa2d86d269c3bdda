"""The tasks that explore until a condition holds. Each returns what should happen next."""

from contextlib import suppress

import numpy as np

from memory_nav.control.local_map import LocalMap
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.status import Reason, ReasonCode, State, Status
from memory_nav.localization.image_goal import NoMatchError, localize_image
from memory_nav.localization.place_matcher import PlaceQuery
from memory_nav.localization.slam import Slam
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD
from memory_nav.navigation.path_executor import WaypointGoal
from memory_nav.navigation.stage_configs import TaskManagerConfig

EXPLORED_REASON = Reason("nothing reachable is left to see", ReasonCode.TASK_COMPLETE)
LOCATED_REASON = Reason("it knows where it is", ReasonCode.TASK_COMPLETE)
NOT_LOCATED_REASON = (
    "the robot has looked everywhere, and knows none of it; call clear_memory if this is a new building"
)
NOT_FOUND_REASON = "the robot has looked everywhere, and has not seen the photo's place"

Transition = WaypointGoal | Status  # the next task, or the final status


class ExplorationTask:
    def update(self) -> Transition | None:
        """Called in each control cycle. None continues the exploration."""
        return None

    def finish(self) -> Transition:
        """Called when no frontier is left."""
        return Status(State.ARRIVED, EXPLORED_REASON)


class RelocalizationTask(ExplorationTask):
    def __init__(self, slam: Slam) -> None:
        self._slam = slam

    def update(self) -> Transition | None:
        return None if self._slam.is_lost else Status(State.ARRIVED, LOCATED_REASON)

    def finish(self) -> Transition:
        return Status(State.FAILED, NOT_LOCATED_REASON)


class ImageSearchTask(ExplorationTask):
    def __init__(
        self, query: PlaceQuery, slam: Slam, local_map: LocalMap, robot: RobotProfile, config: TaskManagerConfig
    ) -> None:
        self._query = query
        self._slam = slam
        self._local_map = local_map
        self._robot = robot
        self._config = config
        self._last_checked: tuple[NeuralMap, int] | None = None  # the map, and its newest keyframe row

    def find_goal(self, is_early_stop: bool = False) -> WaypointGoal:
        """Where the image was taken, or as near as the robot fits. Raises UserError without a clear match."""
        neural_map = self._slam.require_localized_map()
        candidate = localize_image(self._query, neural_map, self._slam.place_matcher, is_early_stop)
        target = candidate.camera_pose.compose(self._robot.camera.get_camera_pose(Pose()).inverse())
        self._local_map.costmap.refresh()
        line = np.linspace(neural_map.get_keyframe_poses()[candidate.row, :2], target.xy, 20)
        clearance = self._local_map.costmap.clearance.get_values(line)
        is_free = clearance >= min(self._robot.sweep_radius + self._config.image_goal_margin_m, clearance[0])
        is_free &= (neural_map.grid.occupancy.get_values(line) < (OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD)).all(1)
        x, y = line[max(int(np.cumprod(is_free).sum()) - 1, 0)].tolist()
        frame_index = int(neural_map.keyframe_frame_indices[candidate.row])
        return WaypointGoal([Pose(x, y, target.yaw)], frame_index, face_goal=True)

    def update(self) -> Transition | None:
        """Searches the whole map once, and then only when a new keyframe resembles the image."""
        neural_map = self._slam.active_map
        row = neural_map.keyframes.newest_row
        previous = self._last_checked
        self._last_checked = neural_map, row
        if self._slam.is_lost or previous == self._last_checked:
            return None
        is_same_map = previous is not None and previous[0] is neural_map
        if not is_same_map or self._slam.place_matcher.compare(neural_map, self._query, np.array([row])).logits[0] >= 0:
            with suppress(UserError):
                return self.find_goal(is_early_stop=True)
        return None

    def finish(self) -> Transition:
        try:
            return self.find_goal()
        except UserError as error:
            return Status(State.FAILED, NOT_FOUND_REASON if isinstance(error, NoMatchError) else str(error))
