"""navigate_to_pose and TF, over real DDS. `make test` generates the types where Nav2 is not installed."""

import math

import pytest
from scenes import START

pytest.importorskip("nav2_msgs")

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Point, PoseStamped, Quaternion, TransformStamped, Vector3
from lifecycle_msgs.msg import Transition
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from ros_helpers import open_corridor_run, wait_for_result
from tf2_msgs.msg import TFMessage

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.message_conversion import read_pose
from memory_nav.core.status import State
from memory_nav.ros import conversions
from memory_nav.ros.interfaces import INACTIVE_REASON, LATCHED_QOS


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with open_corridor_run(tmp_path_factory.mktemp("logs")) as run:
        run.action_client = ActionClient(run.client.node, NavigateToPose, "navigate_to_pose")
        run.start_node_and_watchdog()
        run.wait_until(run.action_client.server_is_ready, "the action server")
        yield run


def send_goal_message(run, message, on_feedback=None):
    future = run.action_client.send_goal_async(NavigateToPose.Goal(pose=message), on_feedback)
    return wait_for_result(run, future, "the goal response")


def send_goal(run, pose, frame, on_feedback=None):
    return send_goal_message(run, conversions.make_pose_stamped(pose, conversions.make_header(0, frame)), on_feedback)


def wait_for_outcome(run, handle):
    """Returns the goal's final status and its error message."""
    response = wait_for_result(run, handle.get_result_async(), "the result")
    return response.status, response.result.error_msg


def make_transform(parent, child, pose):
    stamped = TransformStamped(header=conversions.make_header(0, parent), child_frame_id=child)
    stamped.transform.translation = Vector3(x=float(pose.x), y=float(pose.y))
    stamped.transform.rotation = conversions.make_pose_message(pose).orientation
    return stamped


def record_transforms(run, duration):
    """Returns the distinct (parent, child, x) on /tf within `duration` seconds."""
    received = []
    node = run.client.node
    subscription = node.create_subscription(TFMessage, "/tf", lambda message: received.extend(message.transforms), 100)
    run.sleep_sim_time(duration)
    node.destroy_subscription(subscription)
    return {(link.header.frame_id, link.child_frame_id, link.transform.translation.x) for link in received}


def start_moving(run):
    handle = send_goal(run, run.to_odom_frame(Pose(20, 1)), "odom")
    run.wait_until(lambda: run.backend.command.linear > 0.1, "the robot to move")
    return handle


def test_goal_in_optical_frame_is_reached(run):
    optical = make_transform("base_link", "optical", Pose(0.1))
    optical.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    run.client.node.create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(TFMessage(transforms=[optical]))
    run.sleep_sim_time(1.0)
    goal = PoseStamped(header=conversions.make_header(0, "optical"))
    goal.pose.position = Point(x=0.2, z=0.6)
    goal.pose.orientation.w = 0.0
    assert wait_for_outcome(run, send_goal_message(run, goal)) == (GoalStatus.STATUS_SUCCEEDED, "")
    assert run.backend.pose.distance_to(START.compose(Pose(0.7, -0.2))) < 0.12


def test_node_without_localizer_publishes_map_frame_and_reaches_map_goal(run):
    goal = Pose(run.backend.pose.x + 0.5, 1.0)
    assert wait_for_outcome(run, send_goal(run, run.to_odom_frame(goal), "map")) == (GoalStatus.STATUS_SUCCEEDED, "")
    assert run.backend.pose.distance_to(goal) < 0.15
    transforms = record_transforms(run, 2.0)
    assert {(parent, child) for parent, child, _ in transforms} == {("map", "odom")}
    assert max(abs(x) for *_, x in transforms) < 0.05


def test_map_goal_follows_localizer_with_feedback_and_final_heading(run):
    node = run.client.node
    feedback = []
    map_to_odom = Pose(5, -3, math.pi / 2)
    goal = Pose(run.backend.pose.x + 1.0, 1.0, 1.0)
    goal_in_map = map_to_odom.compose(run.to_odom_frame(goal))
    publisher = node.create_publisher(TFMessage, "/tf", 10)
    estimate = TFMessage(transforms=[make_transform("map", "odom", map_to_odom._replace(y=-4.0))])
    timer = node.create_timer(0.1, lambda: publisher.publish(estimate))
    run.sleep_sim_time(1.0)
    handle = send_goal(run, goal_in_map, "map", lambda message: feedback.append(message.feedback))
    run.wait_until(lambda: feedback and feedback[-1].distance_remaining > 1.5, "feedback for the initial estimate")
    estimate.transforms = [make_transform("map", "odom", map_to_odom)]
    assert wait_for_outcome(run, handle) == (GoalStatus.STATUS_SUCCEEDED, "")
    assert record_transforms(run, 2.0) == {("map", "odom", 5.0)}, "the node stops publishing its own transform"
    node.destroy_timer(timer)
    assert run.backend.pose.distance_to(goal) < 0.15
    assert run.backend.pose.yaw == pytest.approx(1.0, abs=0.3)
    assert feedback[-1].distance_remaining < 0.3
    assert read_pose(feedback[-1].current_pose.pose).distance_to(run.client.odometry) < 0.1


def test_map_goal_pauses_while_localizer_transform_is_expired(run):
    node = run.client.node
    publisher = node.create_publisher(TFMessage, "/tf", 10)
    message = TFMessage(transforms=[make_transform("map", "odom", Pose())])
    timer = node.create_timer(0.1, lambda: publisher.publish(message))
    run.sleep_sim_time(1.0)
    handle = send_goal(run, run.to_odom_frame(Pose(20, 1)), "map")
    run.wait_until(lambda: run.backend.command.linear > 0.1, "the robot to move")
    timer.cancel()
    run.wait_until(
        lambda: "map -> odom has expired" in run.client.status.reason and run.backend.command == STOP, "a stop"
    )
    assert run.client.status.state is State.STOPPED
    timer.reset()
    run.wait_until(lambda: run.backend.command.linear > 0.1 and not run.client.status.reason, "the task to resume")
    node.destroy_timer(timer)
    run.wait_until(lambda: "has expired" in run.client.status.reason, "another stop")
    status, cause = wait_for_outcome(run, send_goal(run, Pose(1), "map"))
    assert (status, "restart the localiser" in cause) == (GoalStatus.STATUS_ABORTED, True)
    assert wait_for_outcome(run, handle)[0] == GoalStatus.STATUS_ABORTED
    run.client.send_goal(Pose(), "optical")
    run.wait_until(lambda: run.client.status.state is not State.FAILED, "a static transform, which never expires")


def test_repeated_action_goal_reaches_full_speed_and_the_last_one_succeeds(run):
    goal = run.to_odom_frame(Pose(run.backend.pose.x + 1.2, 1.0))
    max_speed = 0.0
    for _ in range(300):
        handle = send_goal(run, goal, "odom")
        run.sleep_sim_time(0.1)
        max_speed = max(max_speed, run.backend.simulator.base.velocity.linear)
        if run.client.odometry.distance_to(goal) < 0.2:
            break
    assert max_speed > 0.24
    assert wait_for_outcome(run, handle) == (GoalStatus.STATUS_SUCCEEDED, "")


def test_goal_in_unknown_frame_aborts_with_the_cause(run):
    status, cause = wait_for_outcome(run, send_goal(run, Pose(1), "kitchen"))
    assert status == GoalStatus.STATUS_ABORTED
    assert "'kitchen'" in cause


def test_new_goal_preempts_and_cancel_stops_the_robot(run):
    first = start_moving(run)
    second = start_moving(run)
    assert wait_for_outcome(run, first)[0] == GoalStatus.STATUS_ABORTED
    run.wait_until(first.cancel_goal_async().done, "a late cancel, which must not affect the second goal")
    run.sleep_sim_time(0.5)
    assert run.client.status.state.has_goal
    second.cancel_goal_async()
    assert wait_for_outcome(run, second)[0] == GoalStatus.STATUS_CANCELED
    run.wait_until(lambda: run.backend.command == STOP, "a zero command")


def test_deactivation_aborts_the_goal_and_rejects_the_next(run):
    handle = start_moving(run)
    run.client.change_state(Transition.TRANSITION_DEACTIVATE)
    assert wait_for_outcome(run, handle) == (GoalStatus.STATUS_ABORTED, INACTIVE_REASON)
    assert not send_goal(run, Pose(1), "odom").accepted
