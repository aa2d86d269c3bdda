"""Drives to a goal in an unknown building, repeats the route with the map, and reuses the map after a restart."""

from contextlib import closing, nullcontext
from pathlib import Path

from numpy.random import Generator

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import open_temp_directory
from memory_nav.core.geometry import Pose
from memory_nav.core.output_paths import check_output_path
from memory_nav.core.robot_profile import load_profile
from memory_nav.harness.demo.scenario import DemoScenario
from memory_nav.harness.demo.video_recorder import VideoRecorder, check_video_paths
from memory_nav.harness.live_run import open_simulated_run
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.map_import import load_ros_map
from memory_nav.sim.simulator import Simulator

_GOAL_DISTANCE_RANGE_M = (4.0, 14.0)
_LOG_NAMES = ("node.log", "gazebo.log", "bridge.log", "recorder.log")
_VIDEO_NAME = "demo.mp4"
_MARKER_NAME = ".memory_nav-demo"  # logs cannot be recognized by their content


def _sample_indirect_route(ground_truth: GroundTruthMap, rng: Generator) -> tuple[Pose, Pose]:
    """The start and goal with the longest detour among 12 samples; on a direct route the map gives no benefit."""
    pairs = [ground_truth.sample_start_and_goal(rng, *_GOAL_DISTANCE_RANGE_M) for _ in range(12)]
    return max(pairs, key=lambda pair: ground_truth.compute_geodesic_distance(*pair) - pair[0].distance_to(pair[1]))


def validate_outputs(output_directory: Path, bag: Path | None) -> None:
    """Raises UserError if the demo would overwrite anything but an earlier demo's video, image and logs."""
    if bag:
        check_output_path(bag)
        if output_directory.resolve().is_relative_to(bag.resolve()):
            raise UserError(f"--out {output_directory} is inside --record {bag}; use separate directories")
    video_path = output_directory / _VIDEO_NAME
    marker_path = output_directory / _MARKER_NAME
    check_video_paths(video_path)
    for name in _LOG_NAMES:
        check_output_path(output_directory / name, lambda path: marker_path.exists() or video_path.exists())
    output_directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def run_demo(
    config: NavigatorConfig,
    world_name: str | None,
    map_file: Path | None,
    seed: int,
    output_directory: Path,
    has_window: bool,
    is_short: bool,
    bag: Path | None,
) -> int:
    """Runs in Gazebo if `world_name` is given, else in the built-in simulator. Returns 1 if a step fails."""
    if (world_name and map_file) or (has_window and not world_name):
        raise UserError("--window requires --world, and --map cannot be combined with --world")
    validate_outputs(output_directory, bag)
    rng = seeds.make_generator("validation", 6, seed)
    robot = load_profile(config.robot)
    with open_temp_directory() as temp_directory:
        memory_file = temp_directory / "memory.safetensors"
        if world_name:
            from memory_nav.harness.gazebo.session import GazeboWorld

            world = GazeboWorld(world_name, config, has_lidar=bool(bag), seed=seed)
            start, goal = _sample_indirect_route(world.ground_truth, rng)
            run_context = world.open_run(start, output_directory, not has_window, memory_file)
        else:
            plan = load_ros_map(map_file) if map_file else buildings.generate_building("home", rng, furnished=True)
            ground_truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
            start, goal = _sample_indirect_route(ground_truth, rng)
            simulator = Simulator(plan, robot, start, rng)
            run_context = open_simulated_run(config, simulator, ground_truth, output_directory, memory_file)
        backend_name = "Gazebo" if world_name else "the simulator"
        print(f"Starting {backend_name} and the node. Logs are in {output_directory}", flush=True)
        with (
            run_context as run,
            run.record_bag(bag, output_directory) if bag else nullcontext(),
            closing(VideoRecorder(run.client, robot.outline, output_directory / _VIDEO_NAME)) as video,
        ):
            scenario = DemoScenario(run, video, start, goal)
            has_succeeded = all(scenario.run_pose_goal_steps())
            if has_succeeded and not is_short:
                restart_pose = run.ground_truth.sample_goal(rng, goal, *_GOAL_DISTANCE_RANGE_M) or start
                has_succeeded = all(scenario.run_restart_steps(restart_pose))
    print(f"Video: {output_directory / _VIDEO_NAME}")
    if bag:
        print(f"Bag: {bag}. Try: python -m memory_nav replay {bag}")
    return 0 if has_succeeded else 1
