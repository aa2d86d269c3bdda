"""Plays a bag into the live node, with RViz. No command can reach a real base."""

import os

from ament_index_python import get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.cli_support import BAG_ROLES
from memory_nav.harness.processes import restrict_ros_to_localhost
from memory_nav.harness.replay_remappings import NAMESPACE, REMAPPINGS, RVIZ_REMAPPINGS, make_player_arguments

ARGUMENTS = {
    "bag": (None, "a bag's directory or file"),
    "robot": ("waffle_pi", "a shipped profile's name, or the path of a profile"),
    "rate": ("1.0", "the playback speed, relative to real time"),
    "device": ("auto", "the device for the encoder and the map: auto, cpu or cuda"),
    "checkpoint": ("", "weights to use instead of the shipped ones"),
    "encoder": ("auto", "large, small, or auto for large where it keeps up"),
    "driver": ("planner", "planner or learned"),
}


def launch_setup(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    restrict_ros_to_localhost()
    use_rviz = arguments["rviz"].lower() == "true" and "rviz2" in get_packages_with_prefixes()

    def on_player_exit(event: object, _: LaunchContext) -> Action | None:
        """After a successful playback, RViz stays open to show the map."""
        return None if use_rviz and not getattr(event, "returncode", 0) else Shutdown()

    option_names = ("robot", "rate", *BAG_ROLES)
    options = [f"--{name.replace('_', '-')}={arguments[name]}" for name in option_names if arguments[name]]
    bag_path = os.path.abspath(os.path.expanduser(arguments["bag"]))
    executable = ExecutableInPackage(executable="memory_nav", package="memory_nav")
    player_command = [executable, "harness", "bag_player", bag_path, *options, *make_player_arguments()]
    names = ("robot", "device", "checkpoint", "encoder", "driver")
    parameters = {name: arguments[name] for name in names if arguments[name]}
    actions = [
        ExecuteProcess(cmd=player_command, name="bag_player", output="screen", on_exit=on_player_exit),
        Node(
            package="memory_nav",
            executable="memory_nav",
            exec_name="node",
            arguments=["node"],
            namespace=NAMESPACE,
            parameters=[parameters | {"use_sim_time": True}],
            remappings=REMAPPINGS,
            output="screen",
            on_exit=Shutdown(),
        ),
    ]
    if use_rviz:
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(CONFIG_DIRECTORY / "memory_nav.rviz")],
                parameters=[{"use_sim_time": True}],
                remappings=RVIZ_REMAPPINGS,
                on_exit=Shutdown(),
            )
        )
    elif arguments["rviz"].lower() == "true":
        actions.append(LogInfo(msg=f"rviz2 is not installed; the node's topics are under {NAMESPACE}"))
    return actions


def generate_launch_description() -> LaunchDescription:
    topic_arguments = {name: ("", f"the bag's {name} topic, if there are several candidates") for name in BAG_ROLES}
    return LaunchDescription(
        [
            DeclareLaunchArgument(name, default_value=default, description=text)
            for name, (default, text) in (ARGUMENTS | topic_arguments).items()
        ]
        + [
            DeclareLaunchArgument(
                "rviz", default_value="true", description="open RViz", choices=["true", "false", "True", "False"]
            ),
            OpaqueFunction(function=launch_setup),
        ]
    )
