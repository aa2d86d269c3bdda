"""The command line's argument parser and entry point."""

import argparse
import math
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from memory_nav.cli import commands
from memory_nav.core.cli_support import add_topic_options, run_with_error_handling
from memory_nav.core.errors import UserError

_SPLITS = ("evaluation", "validation")
_SUITES = ("goals", "revisit", "home", "explore", "photo", "resume", "change", "drift", "gazebo")
_ABLATIONS = ("none", "wiped", "no_links", "fixed_gates", "half_rows", "half_rows_fifo", "no_correction")
HARNESS_PROGRAMS = ("bag_player", "bag_recorder", "gazebo.bridge", "gazebo.server")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def _make_integer_type(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, got {text}")
        return int(text)

    parse_integer.__name__ = "integer"  # argparse shows it in its error message
    return parse_integer


_POSITIVE_INTEGER = _make_integer_type(1)


def _parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"must be 0 or more seconds, got {text}")


def _add_seed_option(parser: _Parser) -> None:
    parser.add_argument("--seed", type=_make_integer_type(0), default=0)


def _add_device_option(parser: _Parser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")


def _add_checkpoint_option(parser: _Parser) -> None:
    parser.add_argument("--checkpoint", default="", help="weights to use instead of the shipped ones")


def _add_workers_option(parser: _Parser) -> None:
    parser.add_argument("--workers", type=_POSITIVE_INTEGER, default=min(8, os.cpu_count() or 1), help="cores to use")


def _add_backbone_option(parser: _Parser) -> None:
    parser.add_argument(
        "--backbone", default="", metavar="DIRECTORY", help="holds the large encoder's backbone; default: the model hub"
    )


def _add_encoder_options(
    parser: _Parser, default_encoder: str, choices: Sequence[str] = ("auto", "large", "small")
) -> None:
    parser.add_argument("--robot", default="waffle_pi", help="a shipped profile's name, or the path of a profile")
    _add_checkpoint_option(parser)
    parser.add_argument("--encoder", default=default_encoder, choices=choices, help="default: %(default)s")
    _add_backbone_option(parser)


def _add_navigator_options(parser: _Parser) -> None:
    add = parser.add_argument
    _add_encoder_options(parser, "auto")
    add("--recogniser", default="", help="the same, for the place recognition network")
    add("--fusion", default="learned", choices=("learned", "log_odds"), help="how views are fused into the map")
    add("--driver", default="planner", choices=("planner", "learned"), help="the controller that sets the velocity")
    _add_device_option(parser)


def _add_floor_plan_options(parser: _Parser) -> None:
    _add_seed_option(parser)
    parser.add_argument("--map", type=Path, help="a ROS map's YAML file, to use as the floor plan")


def _add_bag_arguments(parser: _Parser) -> None:
    parser.add_argument("bag", type=Path, help="a ROS 2 bag's directory or file, or a ROS 1 bag")
    add_topic_options(parser)


def _configure_demo(parser: _Parser) -> None:
    _add_navigator_options(parser)
    _add_floor_plan_options(parser)
    add = parser.add_argument
    add("--world", help="run in Gazebo, in home, office, maze or an SDF file")
    add("--window", action="store_true", help="with --world, open Gazebo's window")
    add("--short", action="store_true", help="only the first three goals, with no restart")
    record_help = "record a bag for replay; default: runs/demo_bag"
    add("--record", type=Path, nargs="?", const=Path("runs/demo_bag"), metavar="DIRECTORY", help=record_help)
    add("--out", type=Path, default=Path("runs/demo"), help="the directory for the video and the logs")


def _configure_ros_process(parser: _Parser) -> None:
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="parameters and remappings")


def _configure_ask(parser: _Parser) -> None:
    parser.add_argument("--namespace", default="", help="the robot's namespace")
    requests = parser.add_subparsers(required=True, dest="request", metavar="REQUEST")
    for name, argument, summary in (
        ("explore", "", "map the building until no reachable frontier is left"),
        ("home", "", "return to the start pose"),
        ("name", "NAME", "name the robot's current location"),
        ("go", "NAME", "go to a named location"),
        ("photo", "FILE", "go to where a photo was taken, if that location is in the map"),
        ("search", "FILE", "the same, but explore for the location if it is not"),
        ("locate", "", "look around until the robot is localized in its map"),
        ("forget", "NAME", "delete a named location"),
        ("places", "", "list each name with its x, y and heading in degrees"),
        ("map", "FILE.yaml", "save the map in Nav2's format"),
    ):
        request = requests.add_parser(name, help=summary, description=summary)
        request.set_defaults(words=[])
        request.add_argument("--namespace", default=argparse.SUPPRESS, help="the robot's namespace")
        if argument:
            request.add_argument("words", metavar=argument, nargs="+" if argument == "NAME" else 1)


def _configure_eval(parser: _Parser) -> None:
    _add_navigator_options(parser)
    _add_floor_plan_options(parser)
    _add_workers_option(parser)
    add = parser.add_argument
    add("--suite", required=True, choices=_SUITES)
    defaults = "200 for goals, 100 for photo, resume, change and drift, 40 for explore, 5 for gazebo, else 50"
    add("--episodes", type=_POSITIVE_INTEGER, help=f"default: {defaults}")
    add("--world", help="for the gazebo suite: home, office, maze or an SDF file")
    add("--split", default="evaluation", choices=_SPLITS, help="tune on validation only")
    furniture_help = "meshes are fetched on first use; boxes furnish every second plan, and need no download"
    add("--furniture", default="meshes", choices=("meshes", "boxes"), help=furniture_help)
    add("--stairwell", action="store_true", help="open a stairwell beside the first route of each plan")
    odometry_help = "the size of the wheels' errors; default: poor for drift, else typical"
    add("--odometry", choices=("typical", "ideal", "poor"), help=odometry_help)
    handicap_help = "mount: the camera is 2 degrees and 10%% off; late: frames arrive at 5 Hz, 200 ms late"
    add("--handicap", default="none", choices=("none", "mount", "late"), help=handicap_help)
    ablation_help = "what to remove from the memory; half_rows_fifo reuses the oldest row, not the least used"
    add("--ablation", default="none", choices=_ABLATIONS, help=ablation_help)
    add("--disable", nargs="+", default=[], metavar="COMPONENT", help="filters and cost layers to disable")
    add("--json", type=Path, help="where to write the results")
    add("--keep", type=Path, help="a cache directory for finished episodes, to resume or extend a run")


def _configure_bench(parser: _Parser) -> None:
    _add_navigator_options(parser)
    parser.add_argument("--frames", type=_POSITIVE_INTEGER, default=1500)
    parser.add_argument("--large", action="store_true", help="also time a 60x60 m building, and 4,096 rows in use")
    parser.add_argument("--json", type=Path, help="where to write the results")


def _configure_replay(parser: _Parser) -> None:
    _add_navigator_options(parser)
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/replay"), help="the directory for the report")
    add("--compare", metavar="CHECKPOINT", help="other weights, to compare with the first")
    add("--save-memory", type=Path, nargs="?", const=True, metavar="FILE", help="save a memory file; default: in --out")
    add("--memory", type=Path, metavar="FILE", help="start lost in this memory file, which is never changed")
    add("--start", type=_parse_seconds, default=0.0, metavar="SECONDS", help="how much of the bag to skip")
    add("--duration", type=_parse_seconds, default=math.inf, metavar="SECONDS", help="how much of the bag to replay")
    _add_bag_arguments(parser)


def _configure_calibrate(parser: _Parser) -> None:
    parser.add_argument("--robot", default="waffle_pi", help="the profile to start from")
    _add_checkpoint_option(parser)
    parser.add_argument("--out", type=Path, default=Path("robot.yaml"), help="the profile to write")
    _add_bag_arguments(parser)


def _configure_train(parser: _Parser) -> None:
    _add_device_option(parser)
    _add_workers_option(parser)
    parser.add_argument("network", nargs="?", default="navigator", choices=("navigator", "recogniser"))
    parser.add_argument("--recipe", type=Path, help="default: that of the shipped weights")
    parser.add_argument("--out", type=Path, help="default: runs/train, runs/train_recogniser or runs/from_bag")
    group = parser.add_argument_group("fine-tuning the encoder for a building")
    group.add_argument("--from-bag", type=Path, metavar="BAG", help="a recording made in it")
    group.add_argument("--robot", help="the profile of the robot that recorded it; default: waffle_pi")
    group.add_argument("--checkpoint", help="weights to start from instead of the shipped ones")
    _add_backbone_option(parser)
    group.add_argument("--steps", type=_POSITIVE_INTEGER, help="default: 1500")
    add_topic_options(parser)


def _configure_learn(parser: _Parser) -> None:
    _add_device_option(parser)
    add = parser.add_argument
    add("study", help="a YAML file, or the name of one in config/tasks, such as i_maze")
    add("--network", help="the network type; overrides the file's")
    add("--hops", type=_POSITIVE_INTEGER, help="MemN2N's hop count; overrides the file's")
    add("--rule", help="one of the file's algorithms; default: its first")
    _add_seed_option(parser)
    add("--split", default="evaluation", choices=_SPLITS, help="for the evaluation; tune on validation only")
    add("--out", type=Path, help="default: a directory in runs/networks, named after the run")


def _configure_watch(parser: _Parser) -> None:
    parser.add_argument("policy", type=Path, help="the output directory of learn, or its policy.safetensors")
    parser.add_argument("--study", help="take the task from this YAML, as for learn; an external environment needs it")
    _add_seed_option(parser)
    parser.add_argument("--out", type=Path, default=Path("runs/attention.mp4"), help="the video to write")


def _configure_compare(parser: _Parser) -> None:
    parser.add_argument("runs", type=Path, nargs="?", default=Path("runs/networks"), help="a directory of runs")
    parser.add_argument("--out", type=Path, default=Path("runs/networks.md"), help="the page to write")


def _configure_export(parser: _Parser) -> None:
    parser.add_argument("out", type=Path, nargs="?", default=Path("encoder.onnx"), help="the file to write")
    _add_encoder_options(parser, "auto")


def _configure_perceive(parser: _Parser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGE_DIRECTORY", help="photos taken from the camera's position")
    _add_encoder_options(parser, "large", ("large", "small"))
    _add_device_option(parser)
    parser.add_argument("--json", type=Path, required=True, metavar="FILE", help="where to write the boundary's pixels")
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="where to write overlays")


def _configure_fetch(parser: _Parser) -> None:
    parser.add_argument("data", nargs="?", default="backbone", choices=("backbone", "furniture"))
    _add_workers_option(parser)


def _configure_world(parser: _Parser) -> None:
    _add_floor_plan_options(parser)
    parser.add_argument("out", type=Path, help="the SDF file to write")
    parser.add_argument("--kind", default="home", choices=("home", "office", "maze", "hall"))
    parser.add_argument("--furnished", action="store_true")
    parser.add_argument("--striped", action="store_true", help="floors and walls that the shipped weights misread")


# (verb, command, function that adds its arguments, summary)
_VERBS = (
    ("demo", commands.launch_demo, _configure_demo, "map an unknown building, and reuse the map after a restart"),
    ("node", commands.start_node, _configure_ros_process, "run the navigation node"),
    ("watchdog", commands.start_watchdog, _configure_ros_process, "stop the base if the node hangs or is killed"),
    ("ask", commands.send_node_request, _configure_ask, "tell a running node to explore, navigate or save its map"),
    ("eval", commands.evaluate_suite, _configure_eval, "score a suite of episodes"),
    ("bench", commands.run_benchmark, _configure_bench, "time a 640x480 frame to a command on one core"),
    ("replay", commands.replay_recording, _configure_replay, "report how the navigator would perform on a bag"),
    ("perceive", commands.perceive_photos, _configure_perceive, "find the floor boundary in a directory of photos"),
    ("fetch", commands.fetch_data, _configure_fetch, "download the large encoder's backbone, or the furniture"),
    ("calibrate", commands.calibrate_camera, _configure_calibrate, "estimate the camera's height and pitch from a bag"),
    ("train", commands.train_network, _configure_train, "train a checkpoint, or fine-tune one on a bag"),
    ("learn", commands.run_experiment, _configure_learn, "train a memory network on a task, and score it"),
    ("watch", commands.record_attention, _configure_watch, "make a video of a network's attention in one episode"),
    ("compare", commands.compare_runs, _configure_compare, "make one page of the results of learn"),
    ("export", commands.export_onnx, _configure_export, "write the encoder as ONNX, for TensorRT"),
    ("world", commands.export_world, _configure_world, "write a generated building or a ROS map as a Gazebo world"),
)


def _run_harness_program(options: argparse.Namespace) -> int:
    """Equivalent to `python -m memory_nav.harness.PROGRAM`, for launch files, which run in another interpreter."""
    sys.argv[1:] = options.arguments
    runpy.run_module(f"memory_nav.harness.{options.program}", run_name="__main__")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="memory_nav", description="Camera-only TurtleBot navigation on a DNC neural map.")
    subparsers = parser.add_subparsers(required=True, metavar="VERB")
    for verb, run_command, configure_parser, summary in _VERBS:
        subparser = subparsers.add_parser(verb, help=summary, description=summary)
        subparser.set_defaults(run=run_command)
        configure_parser(subparser)
    harness = subparsers.add_parser("harness", description="run a process of a launch file")  # not listed in --help
    harness.add_argument("program", choices=HARNESS_PROGRAMS)
    harness.add_argument("arguments", nargs=argparse.REMAINDER)
    harness.set_defaults(run=_run_harness_program)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    def run_command() -> int:
        options = make_parser().parse_args(arguments)
        return options.run(options)

    return run_with_error_handling(run_command)
