"""A Gazebo model of a robot, generated from its profile so that the two stay consistent."""

import math
import xml.etree.ElementTree as ET
from typing import Any

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.sim.odometry_noise import OdometryErrors
from memory_nav.sim.sdf.world_export import add_element, add_system_plugin

MODEL_NAME = "robot"
GROUND_TRUTH_TOPIC = "/ground_truth"
CONTACT_TOPIC = "/contacts"
CAMERA_TOPIC = "/camera/image_raw"
COMMAND_TOPIC = "/cmd_vel"
_GROUND_CLEARANCE_M = 0.015
_CASTER_RADIUS_M = 0.01


def make_robot_model(robot: RobotProfile, errors: OdometryErrors, lidar: bool = False) -> str:
    """The model as SDF text. `lidar` is for recordings only, because rendering it slows Gazebo.

    The `errors` come from wheels that differ in size and spacing from what the drive assumes, as on a real base.
    """
    root = ET.Element("sdf", version="1.8")
    model = add_element(root, "model", name=MODEL_NAME)
    base = add_element(model, "link", name="base_link")
    rear = float(robot.outline[:, 0].min())
    # The center of mass is between the axle and the rear caster, low enough that braking cannot tip it.
    add_element(base, "inertial", {"pose": (rear / 4, 0, 0.03, 0, 0, 0), **_make_inertia(1.6, 0.012)})
    caster = {
        "pose": (0.85 * rear, 0, _CASTER_RADIUS_M, 0, 0, 0),
        "geometry": {"sphere": {"radius": _CASTER_RADIUS_M}},
        "surface": {"friction": {"ode": {"mu": 0, "mu2": 0}}},
    }
    add_element(base, "collision", caster, name="caster")
    _add_shell(base, robot)
    add_element(base, "sensor", make_camera_sensor(robot), name="camera", type="camera")
    if lidar and robot.lidar:
        sensor = _make_lidar_sensor(robot.lidar.pose, robot.height + 0.01)
        add_element(base, "sensor", sensor, name="lidar", type="gpu_lidar")
    for side, sign in (("left", 1), ("right", -1)):
        offset = sign * robot.wheel_separation / 2
        _add_wheel(model, side, offset, robot.wheel_radius * (1 + errors.heading_bias_rad_per_m * offset))
    limits = robot.limits
    diff_drive = {
        "left_joint": "left_axle",
        "right_joint": "right_axle",
        "wheel_separation": robot.wheel_separation * (1 + errors.distance_scale) / (1 + errors.turn_scale),
        "wheel_radius": robot.wheel_radius * (1 + errors.distance_scale),
        "max_linear_acceleration": limits.acceleration,
        "min_linear_acceleration": -limits.acceleration,
        "max_angular_acceleration": limits.turn_acceleration,
        "min_angular_acceleration": -limits.turn_acceleration,
        "topic": COMMAND_TOPIC,
        "odom_topic": "/odom",
        "tf_topic": "/tf",
        "frame_id": "odom",
        "child_frame_id": "base_link",
        "odom_publish_frequency": 50,
    }
    add_system_plugin(model, "diff-drive", "DiffDrive", diff_drive)
    ground_truth = {"odom_topic": GROUND_TRUTH_TOPIC, "odom_publish_frequency": 25}
    add_system_plugin(model, "odometry-publisher", "OdometryPublisher", ground_truth)
    return ET.tostring(root, "unicode")


def make_camera_sensor(robot: RobotProfile) -> dict[str, Any]:
    mount = robot.camera
    return {
        "pose": (mount.forward, 0, mount.height, 0, math.radians(mount.pitch_degrees), 0),
        "topic": CAMERA_TOPIC,
        "update_rate": 10,
        "camera": {
            "camera_info_topic": "/camera/camera_info",
            "horizontal_fov": math.radians(mount.fov_degrees),
            "image": {"width": mount.image_size[0], "height": mount.image_size[1], "format": "R8G8B8"},
            "clip": {"near": 0.02, "far": 60},
            # Without noise, a featureless world would be detected as a frozen image. Gazebo rounds 0.004 to 0.
            "noise": {"type": "gaussian", "mean": 0, "stddev": 0.015},
        },
    }


def _make_lidar_sensor(mount: Pose, height: float) -> dict[str, Any]:
    beams = {"samples": 360, "min_angle": -math.pi, "max_angle": math.radians(179)}
    return {
        "pose": (mount.x, mount.y, height, 0, 0, mount.yaw),
        "topic": "/scan",
        "update_rate": 5,
        "lidar": {"scan": {"horizontal": beams}, "range": {"min": 0.12, "max": 8.0}},
    }


def _make_inertia(mass: float, moment: float) -> dict[str, Any]:
    return {"mass": mass, "inertia": {"ixx": moment, "iyy": moment, "izz": moment}}


def _add_shell(base: ET.Element, robot: RobotProfile) -> None:
    """One plate along each segment of the footprint, all monitored by one contact sensor."""
    thickness = 0.02
    height = robot.height - _GROUND_CLEARANCE_M
    bumper = add_element(base, "sensor", {"update_rate": 50}, name="bumper", type="contact")
    contact = add_element(bumper, "contact", {"topic": CONTACT_TOPIC})
    for index, (a, b) in enumerate(zip(robot.outline, np.roll(robot.outline, -1, 0), strict=True)):
        yaw = math.atan2(b[1] - a[1], b[0] - a[0])
        x, y = (a + b) / 2 + np.array([-math.sin(yaw), math.cos(yaw)]) * thickness / 2
        plate = {
            "pose": (x, y, _GROUND_CLEARANCE_M + height / 2, 0, 0, yaw),
            "geometry": {"box": {"size": (math.dist(a, b), thickness, height)}},
        }
        add_element(base, "collision", plate, name=f"shell_{index}")
        add_element(contact, "collision", f"shell_{index}")
    # The visible body ends behind the camera.
    rear = float(robot.outline[:, 0].min())
    front = robot.camera.forward - 0.005
    body = {
        "pose": ((rear + front) / 2, 0, _GROUND_CLEARANCE_M + height / 2, 0, 0, 0),
        "geometry": {"box": {"size": (front - rear, robot.wheel_separation - 0.021, height)}},
        "material": {"ambient": (0.15, 0.15, 0.17, 1), "diffuse": (0.15, 0.15, 0.17, 1)},
    }
    add_element(base, "visual", body, name="body")


def _add_wheel(model: ET.Element, side: str, offset: float, radius: float) -> None:
    link = {"pose": (0, offset, radius, -math.pi / 2, 0, 0), "inertial": _make_inertia(0.1, 1e-4)}
    wheel = add_element(model, "link", link, name=side)
    # A sphere contacts the floor at one point, so the wheel separation is exact.
    tire = {"geometry": {"sphere": {"radius": radius}}, "surface": {"friction": {"ode": {"mu": 2, "mu2": 2}}}}
    add_element(wheel, "collision", tire, name="tyre")
    add_element(wheel, "visual", {"geometry": {"cylinder": {"radius": radius, "length": 0.018}}}, name="tyre")
    joint = {"parent": "base_link", "child": side, "axis": {"xyz": (0, 0, 1)}}
    add_element(model, "joint", joint, name=f"{side}_axle", type="revolute")
