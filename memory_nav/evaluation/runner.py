"""Runs a suite and summarizes its episodes."""

import math
from dataclasses import replace
from pathlib import Path

from memory_nav.core.parallel import run_jobs
from memory_nav.core.robot_profile import load_profile
from memory_nav.evaluation import metrics
from memory_nav.evaluation.map_metrics import compute_map_accuracy
from memory_nav.evaluation.metrics import Report
from memory_nav.evaluation.report import OPTIONAL_RATES
from memory_nav.evaluation.result_cache import compute_fingerprint, run_cached
from memory_nav.evaluation.scenario import EpisodeSpec, load_map_scene
from memory_nav.evaluation.suites.registry import SUITES, run_episodes
from memory_nav.models.encoder_selection import RECTIFIED_ENCODER
from memory_nav.navigation.networks import is_policy_checkpoint, select_encoder_name
from memory_nav.sim.library.library import prepare_library


def run_suite(spec: EpisodeSpec, episode_count: int | None, worker_count: int, cache_root: Path | None) -> Report:
    """Runs `spec` with indices from 0. Episodes that are cached under `cache_root` are not run again."""
    if spec.map_file:
        load_map_scene(spec.map_file, load_profile(spec.config.robot))  # rejects a bad map before any worker starts
    elif spec.furniture == "meshes":
        prepare_library(spec.split, worker_count)
    encoder_name = select_encoder_name(spec.config)
    if encoder_name != RECTIFIED_ENCODER:  # or each worker would time the encoders, and might choose another
        spec = replace(spec, config=replace(spec.config, encoder=encoder_name))
    episode_count = episode_count or SUITES[spec.suite].default_episode_count
    plan_count = math.ceil(episode_count / SUITES[spec.suite].episodes_per_plan)
    cache_directory = cache_root / compute_fingerprint(spec) if cache_root else None
    specs = [replace(spec, index=index, cache_directory=cache_directory) for index in range(plan_count)]
    results = run_jobs(run_cached if cache_root else run_episodes, specs, min(worker_count, plan_count), spec.suite)
    rows = [row for plan_rows in results for row in plan_rows][:episode_count]
    report = {
        "suite": spec.suite,
        "split": spec.split,
        "seed": spec.seed,
        "handicap": spec.camera_fault,
        "ablation": spec.ablation,
        "robot": spec.config.robot,
        "furniture": "none" if spec.map_file else spec.furniture,
        "stairwell": spec.has_stairwell,
        "odometry": spec.odometry,
        "encoder": encoder_name,
        "fusion": spec.config.fusion,
        "driver": "checkpoint" if is_policy_checkpoint(spec.config) else spec.config.driver,
        **metrics.summarize_episodes(rows),
        **metrics.summarize_rate("episode_contact_rate", list(map(metrics.has_episode_contact, rows))),
    }
    if "wiped" in rows[0]:
        gains = [row["spl"] - row["wiped"]["spl"] for row in rows]
        report["wiped"] = metrics.summarize_episodes([row["wiped"] for row in rows])
        report |= {"spl_gain": sum(gains) / episode_count, "spl_gain_interval": metrics.compute_mean_interval(gains)}
    if "map" in rows[0]:
        report["map_accuracy"] = compute_map_accuracy([row["map"] for row in rows])
    if "back" in rows[0]:
        report["back"] = metrics.summarize_episodes([row["back"] for row in rows])
        report["mapped"] = sum(row["mapped"] for row in rows) / episode_count
    for key in OPTIONAL_RATES:
        if flags := [row[key] for row in rows if key in row]:
            report |= metrics.summarize_rate(key, flags)
    return report | {"episodes": rows}
