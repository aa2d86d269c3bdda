"""The remappings that isolate a live replay from any robot. The launch file and the tests share them."""

from memory_nav.harness.processes import make_ros_arguments

NAMESPACE = "/memory_nav_replay"
COMMAND_TOPIC = "proposed_velocity"


def _remap_into_namespace(*topics: str) -> list[tuple[str, str]]:
    return [(topic, NAMESPACE + topic) for topic in topics]


REMAPPINGS = [("cmd_vel", COMMAND_TOPIC), *_remap_into_namespace("/clock", "/diagnostics", "/tf", "/tf_static")]
RVIZ_REMAPPINGS = REMAPPINGS + _remap_into_namespace(
    "/odom",
    "/camera/image_raw",
    "/goal_pose",
    *(f"/memory_nav/{name}" for name in ("map", "map_updates", "path", "places", "debug_image")),
)


def make_player_arguments() -> list[str]:
    return make_ros_arguments({}, [("__ns", NAMESPACE), *REMAPPINGS])
