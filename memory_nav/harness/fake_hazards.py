"""The hazard topics of the fake robots. Each is published where its message package is installed."""

import math
from importlib.util import find_spec
from typing import Any

from std_msgs.msg import Header

from memory_nav.core.geometry import Velocity
from memory_nav.sim.diff_drive import TICK_S, DiffDriveBase

_BUMPER_ZONES = ("bump_right", "bump_front_right", "bump_front_center", "bump_front_left", "bump_left")
# As in the Create 3's simulator: it reverses only over floor that it has just driven forward on.
_MAX_BACKUP_DISTANCE_M = 0.15
_BACKUP_WARNING_DISTANCE_M = 0.05


class Create3Hazards:
    """The front bumper and the backup limit. It neither slips nor is lifted, and has no reflexes."""

    def __init__(self, has_republisher: bool) -> None:
        self._prefix = "_do_not_use/" if has_republisher else ""
        self._backup_distance = 0.0

    def get_topics(self) -> dict[str, tuple[type, str]]:
        """The message type and topic, by the key that `create_messages` uses."""
        if not find_spec("irobot_create_msgs"):
            return {}
        from irobot_create_msgs.msg import HazardDetectionVector, KidnapStatus, SlipStatus

        types = {"hazard_detection": HazardDetectionVector, "slip_status": SlipStatus, "kidnap_status": KidnapStatus}
        return {key: (message_type, self._prefix + key) for key, message_type in types.items()}

    def limit_command(self, command: Velocity, base: DiffDriveBase) -> Velocity:
        """Call it once per tick."""
        self._backup_distance = min(self._backup_distance + base.velocity.linear * TICK_S, _MAX_BACKUP_DISTANCE_M)
        return command if self._backup_distance > 0 else command._replace(linear=max(command.linear, 0.0))

    def create_messages(self, base: DiffDriveBase, header: Header) -> dict[str, Any]:
        from irobot_create_msgs.msg import HazardDetection, HazardDetectionVector, KidnapStatus, SlipStatus

        detections = []
        if base.contact_bearing is not None and abs(base.contact_bearing) < math.pi / 2:
            zone = _BUMPER_ZONES[int((base.contact_bearing / math.pi + 0.5) * len(_BUMPER_ZONES))]
            detections.append(HazardDetection(header=Header(frame_id=zone), type=HazardDetection.BUMP))
        if self._backup_distance <= _BACKUP_WARNING_DISTANCE_M:
            detections.append(HazardDetection(header=header, type=HazardDetection.BACKUP_LIMIT))
        return {
            "hazard_detection": HazardDetectionVector(header=header, detections=detections),
            "slip_status": SlipStatus(header=header),
            "kidnap_status": KidnapStatus(header=header),
        }


class TurtleBot3Hazards:
    """A stock robot has no bumpers, and sends zero."""

    def __init__(self) -> None:
        self.has_bumpers = False

    def get_topics(self) -> dict[str, tuple[type, str]]:
        if not find_spec("turtlebot3_msgs"):
            return {}
        from turtlebot3_msgs.msg import SensorState

        return {"sensor_state": (SensorState, "sensor_state")}

    def limit_command(self, command: Velocity, base: DiffDriveBase) -> Velocity:
        return command

    def create_messages(self, base: DiffDriveBase, header: Header) -> dict[str, Any]:
        from turtlebot3_msgs.msg import SensorState

        state = SensorState(header=header, torque=True)
        if self.has_bumpers and base.contact_bearing is not None:
            is_ahead = abs(base.contact_bearing) < math.pi / 2
            state.bumper = SensorState.BUMPER_FORWARD if is_ahead else SensorState.BUMPER_BACKWARD
        return {"sensor_state": state}
