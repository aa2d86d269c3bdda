"""A Navigator connected to topics, services and timers. It exists only while the node is active."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger

from memory_nav.core.errors import UserError
from memory_nav.core.message_conversion import read_pose
from memory_nav.core.sensor_data import Hazard
from memory_nav.core.status import State, Status
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.navigation.navigator import Navigator
from memory_nav.ros.conversions import create_steady_timer, get_time
from memory_nav.ros.goal_frames import GoalFrameResolver
from memory_nav.ros.goal_manager import EMERGENCY_STOP_REASON, GoalManager, GoalState
from memory_nav.ros.hazard_subscribers import HazardSubscribers
from memory_nav.ros.interfaces import IMAGE_GOAL_TOPICS, INACTIVE_REASON
from memory_nav.ros.name_edits import NameEditor
from memory_nav.ros.parameters import NodeConfig
from memory_nav.ros.sensor_subscribers import SensorSubscribers
from memory_nav.ros.transforms import TransformBuffer, get_map_frame
from memory_nav.ros.velocity_publisher import VelocityPublisher
from memory_nav.ros.visualization import VisualizationPublisher

_STEP_PERIOD_S = 0.05
_POLL_PERIOD_S = 0.25


class NavigationServer:
    def __init__(
        self,
        node: Node,
        config: NodeConfig,
        navigator: Navigator,
        autosaver: MapAutosaver | None,
        visualization: VisualizationPublisher,
        tf_buffer: TransformBuffer,
        goal_state: GoalState,
    ) -> None:
        self.navigator = navigator
        self.velocity_publisher = VelocityPublisher(node, config.cmd_vel_type, config.stale_after)
        self.connection_error = self.velocity_publisher.match_subscribers()
        self.sensors = SensorSubscribers(node, navigator, config.image_transport, self.step)
        self.goal_manager = GoalManager(navigator, GoalFrameResolver(navigator, self.sensors, tf_buffer), goal_state)
        self.hazards = HazardSubscribers(node, self._on_hazards, lambda: self.velocity_publisher.last_command.linear)
        self.frame_durations: deque[float] = deque(maxlen=10)  # in seconds
        self._node = node
        self._autosaver = autosaver
        self._visualization = visualization
        self._tf_buffer = tf_buffer
        self._name_editor = NameEditor(autosaver)
        self._active_hazards: list[Hazard] = []
        self._subscriptions = [
            node.create_subscription(PoseStamped, "goal_pose", self._on_goal_pose, 10),
            node.create_subscription(String, "goal_name", self._on_goal_name, 10),
            node.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, 10),
        ]
        name_edits = {"name_place": navigator.name_current_location, "forget_place": navigator.remove_named_location}
        for topic, edit in name_edits.items():
            self._subscriptions.append(node.create_subscription(String, topic, partial(self._on_name_edit, edit), 10))
        for search, topic in IMAGE_GOAL_TOPICS.items():
            callback = partial(self._on_goal_image, search)
            self._subscriptions.append(node.create_subscription(Image, topic, callback, 1))
            self._subscriptions.append(node.create_subscription(CompressedImage, f"{topic}/compressed", callback, 1))
        goal_services: dict[str, Callable[[], None]] = {
            "explore": partial(self.goal_manager.start_task, "explore", navigator.explore),
            "locate": partial(self.goal_manager.start_task, "locate", navigator.locate),
            "return_home": partial(self.goal_manager.start_task, "return_home", navigator.return_home),
            "cancel": self.goal_manager.cancel,
            "emergency_stop": self.goal_manager.engage_emergency_stop,
            "release_emergency_stop": self.goal_manager.release_emergency_stop,
        }
        self._services = [
            node.create_service(Trigger, name, partial(self._on_goal_service, handler))
            for name, handler in goal_services.items()
        ]
        self._services.append(node.create_service(Trigger, "clear_memory", self._on_clear_memory))
        self._timers = [
            create_steady_timer(node, _STEP_PERIOD_S, self.step),
            create_steady_timer(node, _POLL_PERIOD_S, self._match_endpoints),
            create_steady_timer(node, _POLL_PERIOD_S, self._publish_locations),
        ]

    @property
    def emergency_stop_reason(self) -> str:
        return EMERGENCY_STOP_REASON if self.goal_manager.state.is_emergency_stopped else ""

    def get_status(self) -> Status:
        """The Navigator's status. While idle, its reason is whatever would prevent driving."""
        state, reason = self.navigator.status
        if state is State.IDLE:
            reason = self.emergency_stop_reason or reason or self._get_hold_reason()
            reason = reason or self.navigator.get_input_fault(get_time(self._node))
        return self.sensors.add_remedy(Status(state, reason))

    def step(self) -> None:
        """Runs one control cycle, and publishes its outputs."""
        navigator = self.navigator
        now = get_time(self._node)
        self.goal_manager.update()
        start_time = time.monotonic()
        result = navigator.step(now, self._get_hold_reason())
        has_frame = result.observation is not None
        state = result.status.state
        force_publish = bool(self.emergency_stop_reason) or state is State.STOPPED or (has_frame and state.has_goal)
        self.velocity_publisher.cmd_vel.base_frame = self.sensors.base_frame
        self.velocity_publisher.submit_command(result.command, force_publish, result.expiry_time)
        self._name_editor.poll_save()
        self._publish_status(self.get_status())
        if has_frame:
            self.frame_durations.append(time.monotonic() - start_time)
            self._visualization.publish_debug_topics(navigator, now, self.sensors.odom_frame)
        if has_frame or navigator.is_lost:
            map_to_odom = None if navigator.is_lost else navigator.map_to_odom
            self._tf_buffer.publish_map_to_odom(self.sensors.odom_frame, map_to_odom, now)

    def close(self) -> None:
        self.velocity_publisher.close()
        self.goal_manager.cancel()
        self._publish_status(Status(State.IDLE, INACTIVE_REASON))
        self._name_editor.close()
        self.sensors.close()
        self.hazards.close()
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        for service in self._services:
            self._node.destroy_service(service)
        for timer in self._timers:
            self._node.destroy_timer(timer)

    def _publish_status(self, status: Status) -> None:
        save_status = self._name_editor.get_save_status()
        self._visualization.publish_status(status, self.goal_manager.state, self.navigator, save_status)

    def _publish_locations(self, force_publish: bool = False) -> None:
        locations = self.navigator.get_named_locations()
        self._visualization.publish_locations(locations, self.sensors.odom_frame, force_publish)

    def _get_hold_reason(self) -> str:
        if not get_time(self._node):
            return "use_sim_time is on, but nothing publishes /clock; on a real robot, set use_sim_time to false"
        return self.connection_error or self.goal_manager.get_hold_reason()

    def _match_endpoints(self) -> None:
        is_base_running = self.sensors.odometry_monitor.rate > 0
        self.connection_error = self.velocity_publisher.match_subscribers(is_base_running)
        self.sensors.match_publishers()
        self.hazards.match_publishers()

    def _on_hazards(self, hazards: list[Hazard]) -> None:
        self.navigator.set_hazards(get_time(self._node), hazards)
        if hazards != self._active_hazards:  # a Create 3 repeats each topic at 62 Hz, too often to step
            self._active_hazards = hazards
            self.step()

    def _on_goal_pose(self, message: PoseStamped) -> None:
        self.goal_manager.go_to(message)
        self.step()

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        if not self._tf_buffer.owns_map_frame(self.sensors.odom_frame):
            return  # it is meant for the other localizer, in that one's map
        map_frame = get_map_frame(self.sensors.odom_frame)
        try:
            if (frame := message.header.frame_id.lstrip("/")) not in ("", map_frame):
                raise UserError(f"it is in frame '{frame}', and must be in '{map_frame}'")
            self.navigator.set_map_pose(read_pose(message.pose.pose))
        except UserError as error:
            self._node.get_logger().warning(f"initialpose was ignored: {error}")
        else:
            self.goal_manager.cancel()
            self.step()

    def _on_goal_name(self, message: String) -> None:
        self.goal_manager.go_to_name(message.data)
        self.step()

    def _on_goal_image(self, search: bool, message: Image | CompressedImage) -> None:
        self.goal_manager.go_to_image(message, self.sensors.camera_info, search)
        self.step()

    def _on_name_edit(self, edit: Callable[[str], None], message: String) -> None:
        if rejection_reason := self._name_editor.apply_edit(partial(edit, message.data)):
            self._node.get_logger().warning(rejection_reason)
        self.goal_manager.invalidate_named_goal()
        self._publish_locations(force_publish=True)  # the list is the response

    def _on_goal_service(self, handler: Callable[[], None], *_: object) -> Trigger.Response:
        handler()
        state, reason = self.sensors.add_remedy(self.navigator.status)
        self.step()
        return Trigger.Response(success=state is not State.FAILED, message=reason)

    def _on_clear_memory(self, *_: object) -> Trigger.Response:
        self.goal_manager.cancel()
        # The backup is written on this thread. Before that, one step stops the base and one disarms the watchdog.
        self.step()
        self.step()
        if self._autosaver is None:
            self.navigator.clear_memory()
            return Trigger.Response(success=True, message="cleared; the node has no memory_file, so there is no backup")
        try:
            backup_path = self._autosaver.clear_memory()
        except UserError as error:
            return Trigger.Response(success=False, message=str(error))
        outcome = f"the old memory is kept in {backup_path}" if backup_path else "it held too little for a backup"
        message = "; ".join(filter(None, ["cleared", outcome, self._autosaver.error]))
        return Trigger.Response(success=not self._autosaver.error, message=message)
