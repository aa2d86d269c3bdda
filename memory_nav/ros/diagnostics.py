"""/diagnostics: one status for each possible cause of the robot not moving."""

from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from memory_nav.control.laser_scan_source import NO_LIDAR_REMEDY
from memory_nav.core.robot_profile import CameraMount
from memory_nav.core.sensor_data import FRAME_PERIOD_S, MAX_FRAME_LAG_S, MAX_FRAME_LEAD_S
from memory_nav.core.status import ReasonCode
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.ros import conversions
from memory_nav.ros.hazard_subscribers import HazardSubscribers
from memory_nav.ros.interfaces import INACTIVE_REASON
from memory_nav.ros.navigation_server import NavigationServer
from memory_nav.ros.sensor_subscribers import SensorSubscribers, TopicMonitor
from memory_nav.ros.visualization import LEVEL_BY_STATE

OK = DiagnosticStatus.OK
WARN = DiagnosticStatus.WARN
ERROR = DiagnosticStatus.ERROR
Diagnostic = tuple[bytes, str]  # the level and the message
_MIN_RATE_HZ = 4.0
_MAX_CLOCK_OFFSET_S = 1.0
_NO_WATCHDOG = "not running: nothing would stop the base if the node were killed; start `memory_nav watchdog`"


def _check_rate(monitor: TopicMonitor, data_name: str, alternative_remedy: str = "") -> Diagnostic:
    if not monitor.rate:
        remedy = "start the driver, or correct the namespace or the profile's topics"
        return ERROR, f"no {data_name} on {monitor.topic}; {remedy}{alternative_remedy}"
    if monitor.rate < _MIN_RATE_HZ:
        return WARN, f"only {monitor.rate:.1f} Hz on {monitor.topic}; raise the driver's rate, or run on the robot"
    return OK, f"{monitor.rate:.0f} Hz on {monitor.topic}"


def _check_calibration(sensors: SensorSubscribers) -> Diagnostic:
    if sensors.camera_info is None or not any(sensors.camera_info.k):
        return WARN, "the camera sends no calibration, so the profile's field of view is used"
    return OK, "from CameraInfo"


def _check_extrinsics(nominal: CameraMount, height: float, pitch_degrees: float) -> Diagnostic:
    text = f"the camera height is {height:.3f} m and its pitch is {pitch_degrees:.1f} degrees down"
    if abs(pitch_degrees - nominal.pitch_degrees) > 1 or abs(height / nominal.height - 1) > 0.1:
        return WARN, f"{text}, which is not what the profile says; measure the mount and correct the profile"
    return OK, text


def _check_clocks(sensors: SensorSubscribers) -> Diagnostic:
    if (image_age := sensors.image_monitor.age) is None or (odom_age := sensors.odometry_monitor.age) is None:
        return OK, "unknown until images and odometry arrive"
    remedy = "sync the clocks with chrony"
    if not -MAX_FRAME_LEAD_S <= image_age - odom_age <= MAX_FRAME_LAG_S:
        return ERROR, f"clock offset: images are stamped {odom_age - image_age:+.1f} s from odometry; {remedy}"
    if abs(odom_age) > _MAX_CLOCK_OFFSET_S:
        return WARN, f"clock offset: the sensors are stamped {-odom_age:+.1f} s from this computer's time; {remedy}"
    return OK, f"images arrive {1000 * image_age:.0f} ms old"


def _check_inference(server: NavigationServer) -> Diagnostic:
    if not server.frame_durations:
        return OK, "no frame yet"
    duration = median(server.frame_durations)
    navigator = server.navigator
    text = f"{1000 * duration:.0f} ms per frame on {navigator.device}, with the {navigator.encoder.name} encoder"
    return (WARN, f"slow inference: {text}; free a core, or use a GPU") if duration > FRAME_PERIOD_S else (OK, text)


def _check_hazard_signals(hazards: HazardSubscribers) -> Diagnostic:
    if not (topics := hazards.get_live_topics()):
        return WARN, f"no hazard signals, so bumps and cliffs are not detected; {hazards.describe_missing_signals()}"
    active_types = sorted({hazard.hazard_type.value for hazard in hazards.get_active_hazards()})
    return OK, f"receiving {', '.join(topics)}; active: {', '.join(active_types) or 'none'}"


def _check_task(server: NavigationServer) -> Diagnostic:
    status = server.get_status()
    level = LEVEL_BY_STATE.get(
        status.state, OK if not status.reason or status.code is ReasonCode.TASK_COMPLETE else WARN
    )
    return ERROR if server.emergency_stop_reason else level, str(status)


def collect_diagnostics(server: NavigationServer) -> dict[str, Diagnostic]:
    """The keys are the public names of the statuses."""
    sensors = server.sensors
    publisher = server.velocity_publisher
    connection_error = server.connection_error
    diagnostics = {
        "trip": _check_task(server),
        "camera": _check_rate(sensors.image_monitor, "images"),
        "calibration": _check_calibration(sensors),
        "mount": _check_extrinsics(server.navigator.robot.camera, *server.navigator.camera_extrinsics),
        "odometry": _check_rate(sensors.odometry_monitor, "odometry"),
        "clocks": _check_clocks(sensors),
        "hazards": _check_hazard_signals(server.hazards),
        "inference": _check_inference(server),
        "cmd_vel": (ERROR, connection_error) if connection_error else (OK, f"sent as {publisher.cmd_vel.type_name}"),
        "watchdog": (OK, "running") if publisher.heartbeat.has_subscriber else (WARN, _NO_WATCHDOG),
    }
    if server.navigator.config.lidar_check:
        diagnostics["lidar"] = _check_rate(sensors.scan_monitor, "scans", f", or {NO_LIDAR_REMEDY}")
    return diagnostics


def make_diagnostics(node: Node, server: NavigationServer | None, autosaver: MapAutosaver | None) -> DiagnosticArray:
    diagnostics = collect_diagnostics(server) if server else {"trip": (WARN, INACTIVE_REASON)}
    if autosaver:
        text = f"{autosaver.error}; free disk space, or make the directory writable"
        diagnostics["memory file"] = (ERROR, text) if autosaver.error else (OK, "no save error")
    node_name = node.get_fully_qualified_name().lstrip("/")
    statuses = [
        DiagnosticStatus(level=level, name=f"{node_name}: {name}", message=text, hardware_id=node_name)
        for name, (level, text) in diagnostics.items()
    ]
    return DiagnosticArray(header=conversions.make_header(conversions.get_time(node), ""), status=statuses)
