"""Gazebo with a TurtleBot, the bridge, the navigation node and RViz."""

import os

from ament_index_python import get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.harness.processes import restrict_ros_to_localhost

ARGUMENTS = {
    "world": ("home", "home, office, maze or the path of an SDF file"),
    "robot": ("waffle_pi", "a shipped profile's name, or the path of a profile"),
    "x": ("0", "the robot's start position in the world, in meters; it needs 0.35 m of clearance"),
    "y": ("0", "see x"),
    "z": ("0", "the floor height at the start position, in meters"),
    "yaw": ("0", "the start heading, in radians"),
    "device": ("auto", "the device for the encoder and the map: auto, cpu or cuda"),
    "checkpoint": ("", "weights to use instead of the shipped ones, or a memory network to use as the controller"),
    "encoder": ("auto", "large, small, or auto for large where it keeps up"),
    "driver": ("planner", "planner or learned"),
    "record": ("", "a new directory to record a bag in, for replay; the robot then gets a lidar"),
}
BOOLEAN_ARGUMENTS = {
    "headless": ("false", "run Gazebo without its window"),
    "rviz": ("true", "open RViz, where 2D Goal Pose drives the robot"),
    "localhost_only": ("true", "keep ROS on this machine, so that a simulation cannot drive a real robot"),
}


def launch_setup(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    installed_packages = get_packages_with_prefixes()
    flags = {name: arguments[name].lower() == "true" for name in BOOLEAN_ARGUMENTS}
    os.environ.setdefault("GZ_IP", "127.0.0.1")
    if flags["localhost_only"]:
        restrict_ros_to_localhost()

    def make_harness_process(module: str, *options: str) -> Action:
        command = [ExecutableInPackage(executable="memory_nav", package="memory_nav"), "harness", module, *options]
        return ExecuteProcess(cmd=command, name=module, output="screen", on_exit=Shutdown(), sigterm_timeout="12")

    spawn_arguments = [arguments[name] for name in ("world", "robot", "x", "y", "yaw", "z")]
    names = ("robot", "device", "checkpoint", "encoder", "driver")
    parameters = {name: arguments[name] for name in names if arguments[name]}
    sim_time = {"use_sim_time": True}
    options = ["--headless"] * flags["headless"] + ["--lidar"] * bool(arguments["record"])
    actions = [make_harness_process("gazebo.server", *options, "--", *spawn_arguments)] + [
        Node(
            package="memory_nav",
            executable="memory_nav",
            exec_name=verb,
            arguments=[verb],
            parameters=[node_parameters],
            output="screen",
            on_exit=Shutdown(),
        )
        for verb, node_parameters in (("watchdog", sim_time), ("node", parameters | sim_time))
    ]
    if arguments["record"]:
        actions.append(make_harness_process("bag_recorder", arguments["record"]))
    bridge_config = str(CONFIG_DIRECTORY / "bridge.yaml")
    if "ros_gz_bridge" in installed_packages:
        actions.append(
            Node(
                package="ros_gz_bridge",
                executable="parameter_bridge",
                parameters=[{"config_file": bridge_config}],
                on_exit=Shutdown(),
            )
        )
    else:
        actions += [
            LogInfo(msg="ros_gz_bridge is not installed, so memory_nav's own bridge is used"),
            make_harness_process("gazebo.bridge", bridge_config),
        ]
    if flags["rviz"] and "rviz2" in installed_packages:
        rviz_options = ["-d", str(CONFIG_DIRECTORY / "memory_nav.rviz")]
        actions.append(Node(package="rviz2", executable="rviz2", arguments=rviz_options, parameters=[sim_time]))
    elif flags["rviz"]:
        actions.append(LogInfo(msg="rviz2 is not installed; publish goals on goal_pose instead"))
    return actions


def generate_launch_description() -> LaunchDescription:
    choices = ["true", "false", "True", "False"]
    return LaunchDescription(
        [
            DeclareLaunchArgument(name, default_value=default, description=text)
            for name, (default, text) in ARGUMENTS.items()
        ]
        + [
            DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
            for name, (default, text) in BOOLEAN_ARGUMENTS.items()
        ]
        + [OpaqueFunction(function=launch_setup)]
    )
