"""One function for each command-line verb. Imports are deferred, so that --help needs neither torch nor ROS."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.cli_support import get_selected_topics
from memory_nav.core.config_loader import load_config, parse_config
from memory_nav.core.errors import UserError
from memory_nav.core.output_paths import check_json_output_path, check_output_path

if TYPE_CHECKING:
    from memory_nav.navigation.config import NavigatorConfig


def _make_navigator_config(options: Namespace) -> NavigatorConfig:
    from memory_nav.navigation.config import NavigatorConfig
    from memory_nav.navigation.factory import create_navigator

    names = ("robot", "checkpoint", "device", "fusion", "recogniser", "driver", "encoder", "backbone")
    config = NavigatorConfig(**{name: getattr(options, name) for name in names})
    return create_navigator(config).config  # construction validates every option before any work starts


def launch_demo(options: Namespace) -> int:
    from memory_nav.harness.demo.main import run_demo

    config = _make_navigator_config(options)
    return run_demo(
        config, options.world, options.map, options.seed, options.out, options.window, options.short, options.record
    )


def start_node(options: Namespace) -> int:
    from memory_nav.ros.main import run_node

    return run_node(options.ros_args)


def start_watchdog(options: Namespace) -> int:
    from memory_nav.ros.watchdog import run_watchdog

    return run_watchdog(options.ros_args)


def send_node_request(options: Namespace) -> int:
    from memory_nav.ros.command_client import send_request

    return send_request(options.request, [" ".join(options.words)] if options.words else [], options.namespace)


def evaluate_suite(options: Namespace) -> int:
    from memory_nav.evaluation.report import write_report
    from memory_nav.evaluation.runner import run_suite
    from memory_nav.evaluation.scenario import EpisodeSpec

    if (options.suite == "gazebo") != bool(options.world) or (options.world and options.map):
        raise UserError("--world goes with --suite gazebo, which needs it and takes no --map")
    if options.world and (options.keep or options.disable or options.stairwell or options.handicap != "none"):
        raise UserError("--keep, --disable, --stairwell and --handicap do not go with --suite gazebo")
    ablation_suites = ["drift"] if options.ablation == "no_correction" else ["photo", "resume", "change"]
    if options.ablation != "none" and options.suite not in ablation_suites:
        raise UserError(f"--ablation {options.ablation} goes with --suite {' or '.join(ablation_suites)}")
    check_json_output_path(options.json, "suite", "success", "spl", "contact_rate", "episodes")
    config = _make_navigator_config(options)
    config = replace(config, stages=config.stages.disable_components(options.disable))
    odometry = options.odometry or ("poor" if options.suite == "drift" else "typical")
    if options.suite == "gazebo":
        from memory_nav.harness.gazebo.suite import evaluate_world

        report = evaluate_world(config, options.world, options.split, options.seed, options.episodes or 5, odometry)
    else:
        first_episode = EpisodeSpec(
            options.suite,
            options.split,
            options.seed,
            0,
            config,
            options.map,
            options.handicap,
            options.ablation,
            options.furniture,
            options.stairwell,
            odometry,
        )
        report = run_suite(first_episode, options.episodes, options.workers, options.keep)
    write_report(report, options.json)
    return 0


def run_benchmark(options: Namespace) -> int:
    from memory_nav.evaluation.bench_latency import run_latency_benchmark

    run_latency_benchmark(_make_navigator_config(options), options.frames, options.large, options.json)
    return 0


def train_network(options: Namespace) -> int:
    if options.from_bag:
        return _train_from_bag(options)
    if options.robot or options.checkpoint or options.steps or get_selected_topics(options):
        raise UserError("--robot, --checkpoint, --steps and the topics go with --from-bag")
    from memory_nav.models.inference import choose_device
    from memory_nav.training.train_navigator import NavigatorRecipe, train_navigator
    from memory_nav.training.train_place_recognition import PlaceRecognitionRecipe, train_place_recognition

    run_name = "train" if options.network == "navigator" else "train_recogniser"
    recipe_path = options.recipe or CONFIG_DIRECTORY / f"{run_name}.yaml"
    arguments = (options.out or Path("runs", run_name), choose_device(options.device), options.workers)
    if options.network == "navigator":
        weights_path = train_navigator(load_config(NavigatorRecipe, recipe_path), *arguments, options.backbone)
    else:
        weights_path = train_place_recognition(load_config(PlaceRecognitionRecipe, recipe_path), *arguments)
    print("weights:", weights_path)
    return 0


def export_onnx(options: Namespace) -> int:
    from memory_nav.core.file_io import atomic_write
    from memory_nav.core.robot_profile import load_profile
    from memory_nav.models.encoder_selection import assemble_encoder, load_models
    from memory_nav.models.onnx_export import export_encoder

    check_output_path(options.out)
    models, name = load_models(options.checkpoint, options.encoder)
    graph = export_encoder(*assemble_encoder(models, name, options.backbone, load_profile(options.robot)))
    with atomic_write(options.out) as temp_path:
        temp_path.write_bytes(graph)
    print("saved", options.out)
    return 0


def perceive_photos(options: Namespace) -> int:
    from memory_nav.core.robot_profile import load_profile
    from memory_nav.models.encoder_selection import load_models, prepare_encoder
    from memory_nav.models.inference import choose_device
    from memory_nav.replay import perceive

    robot = load_profile(options.robot)
    image_paths = perceive.list_images(options.images)
    perceive.check_outputs(image_paths, options.json, options.out)
    models, name = load_models(options.checkpoint, options.encoder)
    encoder = prepare_encoder(models, name, options.backbone, robot, choose_device(options.device))
    perceive.perceive_images(encoder, robot.camera, image_paths, options.json, options.out)
    print("saved", options.json, *(["and overlays in", options.out] if options.out else []))
    return 0


def fetch_data(options: Namespace) -> int:
    if options.data == "backbone":
        from memory_nav.models.pretrained import DINO, fetch_weights, load_pretrained

        load_pretrained(DINO)  # verifies the checksum
        print(fetch_weights(DINO).parent)
    else:
        from memory_nav.sim.library.library import prepare_library

        print(
            *(prepare_library(split, options.workers) for split in ("training", "validation", "evaluation")), sep="\n"
        )
    return 0


def export_world(options: Namespace) -> int:
    from memory_nav.sim.sdf.world_export import make_world

    make_world(options.out, options.kind, options.furnished, options.map, options.seed, options.striped)
    print("saved", options.out)
    return 0


def replay_recording(options: Namespace) -> int:
    from memory_nav.models.checkpoint import load_checkpoint
    from memory_nav.replay.runner import ReplayOptions, replay_bag

    configs = [_make_navigator_config(options)]
    if options.compare:
        configs.append(replace(configs[0], checkpoint=options.compare))
        load_checkpoint(configs[1].checkpoint_path)
    memory_file = options.out / "memory.safetensors" if options.save_memory is True else options.save_memory
    replay_options = ReplayOptions(options.out, memory_file, options.memory, (options.start, options.duration))
    assessment = replay_bag(options.bag, get_selected_topics(options), configs, replay_options)["verdict"]
    print(assessment["headline"], *(f"  {finding['text']}" for finding in assessment["findings"]), sep="\n")
    print(f"Report, for --robot {options.robot}: {options.out / 'report.html'}")
    if memory_file:
        print("Memory:", memory_file)
    return 0


def calibrate_camera(options: Namespace) -> int:
    from memory_nav.replay.calibration import calibrate_extrinsics

    topics = get_selected_topics(options)
    mount, spread_m, spread_degrees = calibrate_extrinsics(
        options.bag, topics, options.robot, options.checkpoint, options.out
    )
    print(f"The camera is {mount.height:.3f} m above the floor, and pitched {mount.pitch_degrees:.1f} degrees down.")
    print(f"The segments of the recording agree within {spread_m:.3f} m and {spread_degrees:.1f} degrees.")
    print(f"saved {options.out}; give it as --robot, or as robot:= to a launch file")
    return 0


def _train_from_bag(options: Namespace) -> int:
    from memory_nav.navigation.config import NavigatorConfig
    from memory_nav.training.finetune import finetune_encoder

    if options.recipe or options.network != "navigator":
        raise UserError("--from-bag tunes the navigator's encoder, and takes no recipe")
    config = NavigatorConfig(
        options.robot or "waffle_pi", options.checkpoint or "", options.device, backbone=options.backbone
    )
    output_directory = options.out or Path("runs/from_bag")
    topics = get_selected_topics(options)
    step_count = options.steps or 1500
    result = finetune_encoder(options.from_bag, topics, config, output_directory, step_count, options.workers)
    print(*result["troubles"], f"On the last {result['held_out']} views, which it did not learn from:", sep="\n")
    for name, before in result["before"].items():
        if before is not None:
            print(f"  {name.replace('_', ' '):22} {before:6.1%} before, {result['after'][name] or 0:6.1%} after")
    if cause := result["not_kept_because"]:
        print(f"Keep the old weights: {cause}. None were saved.")
    else:
        weights_path = output_directory / "navigator.safetensors"
        print(f"saved {weights_path}; give it as --checkpoint, or as checkpoint:= to a launch file")
    return 0


def _find_experiment_file(name_or_path: str) -> Path:
    shipped = {path.stem: path for path in sorted((CONFIG_DIRECTORY / "tasks").glob("*.yaml"))}
    if not (path := shipped.get(name_or_path, Path(name_or_path))).is_file():
        raise UserError(f"{path} is neither a file nor one of {', '.join(shipped)}")
    return path


def run_experiment(options: Namespace) -> int:
    from memory_nav.models.inference import choose_device
    from memory_nav.training.policies.config import ExperimentConfig, RunConfig
    from memory_nav.training.policies.train import train_policy

    experiment = load_config(ExperimentConfig, path := _find_experiment_file(options.study))
    overrides = {name: value for name, value in (("kind", options.network), ("hops", options.hops)) if value}
    network = parse_config(type(experiment.network), asdict(experiment.network) | overrides, "the options")
    run = RunConfig(experiment.task, network, experiment.get_algorithm(options.rule), options.seed)
    hops_flag = f" --hops {options.hops}" if options.hops else ""
    command = f"learn {options.study} --network {network.kind}{hops_flag} --rule {run.rule.name}"
    run_name = f"{path.stem}-{network.kind}{options.hops or ''}-{run.rule.name}-{run.seed}"
    metadata = {"study": path.stem, "command": command}
    output_directory = options.out or Path("runs/networks", run_name)
    train_policy(run, experiment.trials, options.split, output_directory, choose_device(options.device), metadata)
    return 0


def record_attention(options: Namespace) -> int:
    from memory_nav.evaluation.policies.attention_video import write_attention_video
    from memory_nav.training.policies.config import ExperimentConfig

    path = options.policy / "policy.safetensors" if options.policy.is_dir() else options.policy
    task = load_config(ExperimentConfig, _find_experiment_file(options.study)).task if options.study else None
    write_attention_video(path, task, options.seed, options.out)
    print("saved", options.out)
    return 0


def compare_runs(options: Namespace) -> int:
    from memory_nav.evaluation.policies.results_page import write_results_page

    write_results_page(options.runs, options.out)
    print("saved", options.out)
    return 0
