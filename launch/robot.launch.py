"""The navigation node and its watchdog, on a real robot whose own drivers are already running."""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from memory_nav.ros.launch_parameters import resolve_launch_parameters

ARGUMENTS = {
    "robot": "burger, waffle_pi (the default), turtlebot4, turtlebot4_lite or the path of a profile",
    "namespace": "the robot's namespace, if it has one",
    "params_file": "a file like config/params.yaml; the other arguments override it",
    "cmd_vel": "the command topic to use instead of the profile's, such as an input of twist_mux",
    "device": "the device for the encoder and the map: auto (the default), cpu or cuda",
    "checkpoint": "weights to use instead of the shipped ones, or a memory network to use as the controller",
    "encoder": "large, small, or auto (the default) for large where it keeps up",
    "backbone": "a directory with the large encoder's backbone, for a robot with no internet",
    "driver": "planner (the default) or learned",
    "memory_file": "the path of the memory file, or none; by default in ~/.ros/memory_nav",
}
BOOLEAN_ARGUMENTS = {
    "lidar_check": "stop before obstacles in the laser scan; on by default if the profile has a lidar",
    "use_sim_time": "use the time from /clock; off by default",
}


def launch_setup(context: LaunchContext) -> list[Action]:
    arguments = {name: context.launch_configurations[name] for name in ARGUMENTS | BOOLEAN_ARGUMENTS}
    raw_profile, parameters, remappings = resolve_launch_parameters(arguments)

    def make_node(verb: str, node_parameters: dict) -> Node:
        # If either process exits, the other is shut down.
        return Node(
            package="memory_nav",
            executable="memory_nav",
            exec_name=verb,
            arguments=[verb],
            namespace=arguments["namespace"] or None,
            parameters=[node_parameters],
            remappings=remappings,
            output="screen",
            on_exit=Shutdown(),
        )

    camera = raw_profile.camera
    return [
        LogInfo(msg=f"the camera must be {camera.height} m high and pitched {camera.pitch_degrees} degrees down"),
        make_node("watchdog", {"use_sim_time": parameters.get("use_sim_time", False)}),
        make_node("node", parameters),
    ]


def generate_launch_description() -> LaunchDescription:
    choices = ["", "true", "false", "True", "False"]
    return LaunchDescription(
        [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
        + [
            DeclareLaunchArgument(name, default_value="", description=text, choices=choices)
            for name, text in BOOLEAN_ARGUMENTS.items()
        ]
        + [OpaqueFunction(function=launch_setup)]
    )
