"""The lifecycle node. Configuration loads the weights and the map, activation enables driving, and cleanup saves."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, State, TransitionCallbackReturn

from memory_nav.core.errors import UserError
from memory_nav.navigation.factory import create_warm_navigator
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.navigation.navigator import Navigator
from memory_nav.ros.conversions import create_steady_timer
from memory_nav.ros.diagnostics import make_diagnostics
from memory_nav.ros.goal_manager import GoalState
from memory_nav.ros.navigation_server import NavigationServer
from memory_nav.ros.parameters import declare_parameters
from memory_nav.ros.transforms import TransformBuffer
from memory_nav.ros.visualization import VisualizationPublisher


def _try_change_state(change_state: Callable[..., ChangeState.Response], *arguments: object) -> ChangeState.Response:
    """rclpy raises on an invalid transition, such as a second activation, which would terminate the node."""
    try:
        return change_state(*arguments)
    except rclpy_implementation.RCLError:
        return ChangeState.Response(success=False)


class NavigationNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("memory_nav", automatically_declare_parameters_from_overrides=True)
        self.error: Exception | None = None  # raised in a transition, where rclpy would discard it
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_try_change_state, service.callback)
        self._config = declare_parameters(self)
        self._visualization = VisualizationPublisher(self)
        self._tf_buffer = TransformBuffer(self, self._config.publish_tf)
        self._goal_state = GoalState()
        self._navigator: Navigator | None = None
        self._autosaver: MapAutosaver | None = None
        self._server: NavigationServer | None = None
        self._action_server = None
        if find_spec("nav2_msgs"):
            from memory_nav.ros.action_server import NavigateToPoseServer

            self._action_server = NavigateToPoseServer(self, lambda: self._server)
        publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        create_steady_timer(self, 1.0, lambda: publisher.publish(make_diagnostics(self, self._server, self._autosaver)))
        create_steady_timer(self, 0.5, self._autosave_map)

    @property
    def has_pending_result(self) -> bool:
        return self._action_server is not None and self._action_server.has_pending_result

    def stop_server(self) -> None:
        if server := self._server:
            self._server = None
            server.close()

    def close_map_file(self) -> None:
        if autosaver := self._autosaver:
            self._autosaver = None
            try:
                autosaver.close()
            except UserError as error:
                self.error = self.error or error

    def on_configure(self, state: State) -> TransitionCallbackReturn:
        logger = self.get_logger()
        try:
            self._navigator = create_warm_navigator(self._config)
            if memory_file := self._config.memory_file:
                self._autosaver = MapAutosaver(self._navigator, Path(memory_file), logger.error, logger.info)
        except Exception as error:
            return self._fail_transition(error)
        logger.info(f"{self._config.robot} with the {self._navigator.encoder.name} encoder on {self._navigator.device}")
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: State) -> TransitionCallbackReturn:
        assert self._navigator is not None
        components = self._navigator, self._autosaver, self._visualization, self._tf_buffer, self._goal_state
        try:
            self._server = NavigationServer(self, self._config, *components)
        except Exception as error:
            return self._fail_transition(error)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: State) -> TransitionCallbackReturn:
        self.stop_server()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: State) -> TransitionCallbackReturn:
        self.stop_server()
        self.close_map_file()
        self._navigator = None
        self._visualization.publish_locations({}, "odom")
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _autosave_map(self) -> None:
        if self._autosaver:
            self._autosaver.update(time.monotonic())

    def _fail_transition(self, error: Exception) -> TransitionCallbackReturn:
        self.error = error
        return TransitionCallbackReturn.FAILURE
