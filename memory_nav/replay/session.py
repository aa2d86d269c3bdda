"""Feeds recorded events to one Navigator, with the timing of the ROS node."""

import math
import time
from collections.abc import Callable

from memory_nav.bags.recording import Event, GoalEvent, ImageEvent, OdometryEvent
from memory_nav.core.status import State
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_warm_navigator
from memory_nav.navigation.navigator import StepResult

_TIMER_PERIOD_S = 0.05  # as in the node
_MAX_TICKS_PER_GAP = 60  # after these every input is stale, and the state is constant
StopChange = tuple[float, str, bool]  # time, stop cause (empty if none), and whether it is an input fault


class Session:
    """After each processed frame, `on_frame` receives the time, the frame's event and the step result."""

    def __init__(self, config: NavigatorConfig, on_frame: Callable[[float, ImageEvent, StepResult], None]) -> None:
        self.navigator = create_warm_navigator(config)
        self.frame_durations: list[float] = []
        self.stop_changes: list[StopChange] = []
        self._on_frame = on_frame
        self._next_tick_time = math.inf
        self._image_event: ImageEvent | None = None

    def feed_event(self, now: float, event: Event) -> None:
        navigator = self.navigator
        for _ in range(_MAX_TICKS_PER_GAP):
            if self._next_tick_time >= now:
                break
            self._step(self._next_tick_time)
        if isinstance(event, OdometryEvent):
            navigator.add_odometry(now, *event)
        elif isinstance(event, GoalEvent):
            navigator.go_to(*event)
            self._step(now)
        elif isinstance(event, ImageEvent):
            if navigator.is_frame_due(event.stamp):
                try:
                    navigator.add_frame(event.decode_frame())
                    self._image_event = event
                except ValueError as error:
                    navigator.reject_frame(str(error))
            self._step(now)

    def _step(self, now: float) -> None:
        navigator = self.navigator
        start_time = time.perf_counter()
        result = navigator.step(now)
        self._next_tick_time = now + _TIMER_PERIOD_S
        if result.observation and self._image_event:
            self.frame_durations.append(time.perf_counter() - start_time)
            self._on_frame(now, self._image_event, result)
        fault = navigator.get_input_fault(now)
        state, reason = navigator.status
        cause = fault or (reason if state in (State.STOPPED, State.FAILED) else "")
        if cause != (self.stop_changes[-1][1] if self.stop_changes else ""):
            self.stop_changes.append((now, cause, bool(fault)))
