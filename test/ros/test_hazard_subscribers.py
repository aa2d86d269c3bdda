"""The bases' hazard signals, over real DDS. `make test` generates the types where the vendors' are not installed."""

import math

import pytest

pytest.importorskip("irobot_create_msgs")
pytest.importorskip("turtlebot3_msgs")

from diagnostic_msgs.msg import DiagnosticStatus
from irobot_create_msgs.msg import HazardDetection, HazardDetectionVector
from ros_helpers import open_corridor_run, spin_until, wait_for_diagnostic
from std_msgs.msg import Header
from turtlebot3_msgs.msg import SensorState

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.sensor_data import Hazard, HazardType
from memory_nav.core.status import State
from memory_nav.harness.live_run import open_local_node
from memory_nav.ros.hazard_subscribers import HazardSubscribers
from memory_nav.sim.scene.primitive import Material, make_box

BUMP = HazardType.BUMP
CLIFF = HazardType.CLIFF
SLIP = HazardType.SLIP


def make_detections(*detections):
    return HazardDetectionVector(
        detections=[
            HazardDetection(header=Header(frame_id=frame), type=getattr(HazardDetection, name))
            for name, frame in detections
        ]
    )


class TestConversion:
    @pytest.fixture(scope="class")
    @staticmethod
    def node():
        with open_local_node() as node:
            yield node

    @pytest.fixture
    def convert_message(self, node):
        """Publishes a message on its topic, and returns the hazards that the subscribers then report."""
        reports = []
        speeds = [0.0]
        subscribers = HazardSubscribers(node, reports.append, lambda: speeds[0])
        topics = {HazardDetectionVector: "hazard_detection", SensorState: "sensor_state"}
        publishers = {cls: node.create_publisher(cls, topic, 1) for cls, topic in topics.items()}

        def convert_message(message, speed=0.0):
            reports.clear()
            speeds[0] = speed
            spin_until(node, publishers[type(message)].get_subscription_count)
            publishers[type(message)].publish(message)
            spin_until(node, lambda: reports)
            return [(hazard.hazard_type, round(math.degrees(hazard.bearing))) for hazard in reports[-1]]

        convert_message.subscribers = subscribers
        yield convert_message
        subscribers.close()

    @pytest.mark.parametrize(
        ("detections", "expected"),
        [
            ([("BUMP", "bump_front_center"), ("BUMP", "robot1/bump_right")], [(BUMP, 0), (BUMP, -72)]),
            ([("CLIFF", "cliff_front_left")], [(CLIFF, 16)]),
            ([("BACKUP_LIMIT", "base_link"), ("OBJECT_PROXIMITY", "base_link")], [(HazardType.BACKUP_LIMIT, 180)]),
            ([("WHEEL_DROP", "wheel_drop_left")], [(CLIFF, 90)]),
            (
                [("CLIFF", "cliff_side_left"), ("WHEEL_DROP", "wheel_drop_left"), ("WHEEL_DROP", "wheel_drop_right")],
                [(HazardType.KIDNAP, 0)],
            ),
        ],
    )
    def test_create3_detections_convert_to_types_and_bearings(self, convert_message, detections, expected):
        assert convert_message(make_detections(*detections)) == expected

    def test_stall_is_a_contact_in_the_direction_of_travel_at_its_onset(self, convert_message):
        stall = make_detections(("STALL", "left_wheel"), ("STALL", "right_wheel"))
        assert convert_message(stall, speed=0.2) == convert_message(stall, speed=-0.1) == [(BUMP, 0)]
        assert convert_message(make_detections()) == []
        assert convert_message(stall, speed=-0.1) == [(BUMP, 180)]
        assert convert_message(make_detections()) == []
        assert convert_message(stall, speed=0.0) == [(SLIP, 0)]

    def test_turtlebot3_bumper_bits_convert_to_bearings(self, convert_message):
        assert convert_message(SensorState(bumper=0, cliff=300.0, button=1)) == []
        assert convert_message(SensorState(bumper=2)) == [(BUMP, 180)]
        assert convert_message(SensorState(bumper=3)) == [(BUMP, 0), (BUMP, 180)]

    def test_hazards_of_a_silent_topic_expire(self, node, convert_message):
        assert convert_message(SensorState(bumper=1)) == [(BUMP, 0)]
        assert convert_message.subscribers.get_active_hazards() == [Hazard(BUMP)]
        spin_until(node, lambda: not convert_message.subscribers.get_active_hazards())
        assert "/sensor_state timed out" in convert_message.subscribers.describe_missing_signals()


def drive_around_glass(run):
    """Blocks the straight path with a pane that the camera cannot see. Returns the poses of the contacts."""
    base = run.backend.simulator.base
    contacts = []
    base.set_dynamic_obstacles([make_box(1.7, 0.9, 1.71, 1.1, 0, 1.0, Material.WALL)])

    def record_contact():
        if base.contact_bearing is not None and not (contacts and base.pose.distance_to(contacts[-1]) < 0.02):
            contacts.append(base.pose)

    run.on_spin = record_contact
    run.client.send_goal(run.to_odom_frame(Pose(2.4, 1.0)))
    run.wait_until(lambda: "bumper" in run.client.status.reason and run.backend.command == STOP, "a stop at the glass")
    run.wait_until(lambda: not run.client.status.state.has_goal, "the end of the task")
    assert run.client.status.state is State.ARRIVED
    assert run.backend.pose.distance_to(Pose(2.4, 1.0)) < 0.15
    return contacts


class TestTurtleBot4BehindItsRepublisher:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        launch_arguments = {"robot": "turtlebot4", "lidar_check": "false", "namespace": "tb"}
        with open_corridor_run(tmp_path_factory.mktemp("logs"), width=2.4, stamped=True, **launch_arguments) as run:
            run.start_node_and_watchdog()
            yield run

    def test_diagnostics_list_the_create3s_own_topics(self, run):
        status = wait_for_diagnostic(run, "hazards", "/tb/_do_not_use/hazard_detection, /tb/_do_not_use/kidnap_status")
        assert status.level == DiagnosticStatus.OK

    def test_bump_into_glass_stops_the_robot_and_is_not_repeated(self, run):
        assert len(drive_around_glass(run)) == 1

    def test_kidnap_stops_the_robot_and_fails_the_task(self, run):
        def set_kidnapped(status):
            status.is_kidnapped = True
            return status

        run.client.send_goal(Pose(4), "base_link")
        run.wait_until(lambda: run.backend.command.linear > 0.1, "the robot to move")
        run.backend.faults["kidnap_status"] = set_kidnapped
        run.wait_until(lambda: run.client.status.state is State.FAILED and run.backend.command == STOP, "a stop")
        assert "picked up" in run.client.status.reason

    def test_diagnostics_warn_when_the_signals_stop(self, run):
        run.backend.faults = dict.fromkeys(("hazard_detection", "slip_status", "kidnap_status"), lambda _: None)
        assert wait_for_diagnostic(run, "hazards", "no hazard signals").level == DiagnosticStatus.WARN
