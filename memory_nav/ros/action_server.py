"""Nav2's navigate_to_pose action. Importing this module requires nav2_msgs."""

from collections.abc import Callable
from typing import NamedTuple

from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future

from memory_nav.core.geometry import compute_arc_lengths
from memory_nav.core.status import State
from memory_nav.ros import conversions
from memory_nav.ros.interfaces import INACTIVE_REASON
from memory_nav.ros.navigation_server import NavigationServer

_UNKNOWN_ERROR_CODE = getattr(NavigateToPose.Result, "UNKNOWN", 9000)
_FEEDBACK_PERIOD_S = 0.1


class _ActiveGoal(NamedTuple):
    handle: ServerGoalHandle
    goal_id: int
    start_time: float
    error: Future  # resolves when the goal ends, to an empty string on success


class NavigateToPoseServer:
    """It outlives deactivation, so that a client always gets its result. `get_server` returns None while inactive."""

    def __init__(self, node: Node, get_server: Callable[[], NavigationServer | None]) -> None:
        self._node = node
        self._get_server = get_server
        self._goals: list[_ActiveGoal] = []
        self._action_server = ActionServer(
            node,
            NavigateToPose,
            "navigate_to_pose",
            self._execute_goal,
            goal_callback=lambda _: GoalResponse.ACCEPT if get_server() else GoalResponse.REJECT,
            handle_accepted_callback=self._start_goal,
            cancel_callback=self._cancel_goal,
        )
        conversions.create_steady_timer(node, _FEEDBACK_PERIOD_S, self._update_goals)

    @property
    def has_pending_result(self) -> bool:
        return bool(self._goals)

    def _update_goals(self) -> None:
        server = self._get_server()
        for goal in self._goals:
            if goal.error.done():
                continue
            if server is None:
                goal.error.set_result(INACTIVE_REASON)
            elif server.goal_manager.state.goal_id != goal.goal_id:
                goal.error.set_result(server.emergency_stop_reason or "the goal was replaced or cancelled")
            elif server.goal_manager.is_waiting or server.navigator.status.state.has_goal:
                goal.handle.publish_feedback(self._make_feedback(goal, server))
            else:
                # An arrival has a reason only if the final heading was missed.
                state, reason = server.navigator.status
                goal.error.set_result(reason or ("" if state is State.ARRIVED else "the goal was dropped"))

    def _start_goal(self, handle: ServerGoalHandle) -> None:
        goal_id = -1
        if server := self._get_server():
            self._update_goals()  # a goal that has just been reached must still succeed
            server.goal_manager.go_to(handle.request.pose)
            goal_id = server.goal_manager.state.goal_id
        self._goals.append(_ActiveGoal(handle, goal_id, conversions.get_time(self._node), Future()))
        handle.execute()

    def _cancel_goal(self, handle: ServerGoalHandle) -> CancelResponse:
        goal_ids = [goal.goal_id for goal in self._goals if goal.handle is handle]
        if (server := self._get_server()) and server.goal_manager.state.goal_id in goal_ids:
            server.goal_manager.cancel()
            server.step()
        return CancelResponse.ACCEPT

    async def _execute_goal(self, handle: ServerGoalHandle) -> NavigateToPose.Result:
        goal = next(goal for goal in self._goals if goal.handle is handle)
        error = await goal.error
        self._goals.remove(goal)
        result = NavigateToPose.Result()
        if handle.is_cancel_requested:
            handle.canceled()
        elif error:
            handle.abort()
            for name, value in (("error_code", _UNKNOWN_ERROR_CODE), ("error_msg", error)):
                if hasattr(result, name):  # Humble's result has neither field
                    setattr(result, name, value)
        else:
            handle.succeed()
        return result

    def _make_feedback(self, goal: _ActiveGoal, server: NavigationServer) -> NavigateToPose.Feedback:
        navigator = server.navigator
        now = conversions.get_time(self._node)
        remaining_distance = float(compute_arc_lengths(navigator.path)[-1])
        feedback = NavigateToPose.Feedback(
            navigation_time=Duration(seconds=min(max(now - goal.start_time, 0.0), 1e9)).to_msg(),
            estimated_time_remaining=Duration(seconds=remaining_distance / navigator.robot.limits.speed).to_msg(),
            number_of_recoveries=navigator.recovery_count,
            distance_remaining=remaining_distance,
        )
        if pose := navigator.odom_pose:
            header = conversions.make_header(now, server.sensors.odom_frame)
            feedback.current_pose = conversions.make_pose_stamped(pose, header)
        return feedback
