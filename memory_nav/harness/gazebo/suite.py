"""Scored episodes in one Gazebo world, each with an empty map, then a collision that checks contact detection."""

import math
from pathlib import Path

import numpy as np

from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.evaluation.metrics import Report, has_episode_contact, summarize_episodes, summarize_rate
from memory_nav.harness.gazebo.session import GazeboWorld, reset_episode
from memory_nav.harness.live_run import LiveRun
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds

_GOAL_DISTANCE_RANGE_M = (4.0, 12.0)
_COLLISION_SPEED_M_S = 0.2
_LOG_DIRECTORY = Path("runs/gazebo")


def check_contact_detection(world: GazeboWorld, run: LiveRun, start: Pose) -> bool:
    """Drives at the nearest obstacle, bypassing the node. Returns whether contact is reported then, and not before."""
    headings = np.arange(72) * math.tau / 72
    ranges = np.arange(1, 1000) * 0.02
    rays = start.xy + ranges[:, None, None] * np.stack([np.cos(headings), np.sin(headings)], 1)
    range_index, heading_index = np.argwhere(world.ground_truth.occupancy.get_values(rays))[0]
    reset_episode(run, start._replace(yaw=headings[heading_index]))
    world.backend.reset_counters()
    run.sleep_sim_time(0.5)
    has_false_contact = world.backend.collided
    deadline = world.backend.time + ranges[range_index] / _COLLISION_SPEED_M_S + 5
    while not world.backend.collided and world.backend.time < deadline:
        world.backend.publish_command(Velocity(_COLLISION_SPEED_M_S))
        run.sleep_sim_time(0.2)
    world.backend.publish_command(STOP)
    return world.backend.collided and not has_false_contact


def evaluate_world(
    config: NavigatorConfig, name_or_path: str, split: str, seed: int, episode_count: int, odometry: str
) -> Report:
    world = GazeboWorld(name_or_path, config, odometry=odometry, seed=seed)
    generators = (seeds.make_generator(split, 5, seed, index) for index in range(episode_count))
    endpoints = [world.ground_truth.sample_start_and_goal(rng, *_GOAL_DISTANCE_RANGE_M) for rng in generators]
    rows = []
    with world.open_run(endpoints[0][0], _LOG_DIRECTORY / world.path.stem) as run:
        for index, (start, goal) in enumerate(endpoints):
            reset_episode(run, start)
            result = run.go_to(goal, is_unknown_maze=world.path.stem == "maze")
            print(f"episode {index + 1} of {episode_count}: {result}", flush=True)
            rows.append({"episode": index, "start": start, "goal": goal, "end": run.backend.pose, **result.to_json()})
        is_contact_detected = check_contact_detection(world, run, endpoints[0][0])
    report: Report = {"suite": "gazebo", "world": world.path.stem, "split": split, "seed": seed, "robot": config.robot}
    report |= summarize_episodes(rows) | summarize_rate("episode_contact_rate", list(map(has_episode_contact, rows)))
    return report | {"odometry": odometry, "crash_registered": is_contact_detected, "episodes": rows}
