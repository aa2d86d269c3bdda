"""Reads ground truth from a running Gazebo, and moves its robot. It does not use ROS topics."""

import time
from collections.abc import Callable
from typing import Any

from memory_nav.core.geometry import Pose, Velocity
from memory_nav.harness.gazebo import bindings
from memory_nav.sim.sdf.robot_model import COMMAND_TOPIC, CONTACT_TOPIC, GROUND_TRUTH_TOPIC, MODEL_NAME


def stamp_to_seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nsec * 1e-9


def wait_until(condition: Callable[[], Any], description: str, timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {description}")
        time.sleep(0.01)


class GazeboGroundTruthClient:
    """A SimulatorBackend. Poses are in the world frame; `resting_height` is the model's z on the floor, in meters."""

    def __init__(self, world_name: str, resting_height: float) -> None:
        self.node = bindings.transport.Node()
        self._command_publisher = self.node.advertise(COMMAND_TOPIC, bindings.twist_pb2.Twist)
        self._world_name = world_name
        self._resting_height = resting_height
        self.time = 0.0
        self.pose = Pose()
        self.reset_counters()
        self.node.subscribe(bindings.odometry_pb2.Odometry, GROUND_TRUTH_TOPIC, self._on_ground_truth)
        self.node.subscribe(bindings.contacts_pb2.Contacts, CONTACT_TOPIC, self._on_contacts)

    def close(self) -> None:
        for topic in self.node.subscribed_topics():
            self.node.unsubscribe(topic)

    def reset_counters(self) -> None:
        self.path_length = 0.0
        self.collided = False

    def tick(self) -> None:
        """Gazebo steps itself."""

    def publish_command(self, velocity: Velocity) -> None:
        twist = bindings.twist_pb2.Twist(linear={"x": velocity.linear}, angular={"z": velocity.angular})
        self._command_publisher.publish(twist)

    def teleport(self, pose: Pose) -> None:
        request = bindings.pose_pb2.Pose(name=MODEL_NAME)
        request.position.x = pose.x
        request.position.y = pose.y
        request.position.z = self._resting_height
        request.orientation.w, _, _, request.orientation.z = pose.quaternion
        self._call_service("set_pose", request)

    def set_real_time_factor(self, factor: float, step_size: float) -> None:
        # The request replaces gravity too.
        request = bindings.physics_pb2.Physics(real_time_factor=factor, max_step_size=step_size, gravity={"z": -9.8})
        self._call_service("set_physics", request)

    def _call_service(self, service: str, request: Any) -> None:
        name = f"/world/{self._world_name}/{service}"
        # A request holds the GIL, so a topic callback can stall its reply. Both services are idempotent.
        reply_type = bindings.boolean_pb2.Boolean
        wait_until(lambda: bindings.transport.Node().request(name, request, type(request), reply_type, 500)[0], name)

    def _on_ground_truth(self, message: Any) -> None:
        position = message.pose.position
        rotation = message.pose.orientation
        pose = Pose.from_quaternion(position.x, position.y, (rotation.w, rotation.x, rotation.y, rotation.z))
        self.path_length += self.pose.distance_to(pose)
        self.pose = pose
        self.time = stamp_to_seconds(message.header.stamp)

    def _on_contacts(self, message: Any) -> None:
        self.collided |= len(message.contact) > 0
