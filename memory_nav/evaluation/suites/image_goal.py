"""The `photo` suite: in an explored building, reject an image of another one, then drive to an image of this one."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import State
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import MAX_GOAL_DISTANCE_M, EpisodeSpec, Scenario
from memory_nav.evaluation.suites.exploration import Exploration, run_on_explored_map
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.simulator import Simulator

IMAGE_GOAL_RADIUS_M = 1.0
_MAX_KEYFRAME_OFFSET_M = 0.5
_MAX_KEYFRAME_OFFSET_RAD = math.radians(20)
_OTHER_BUILDING_STRIDE = 600_000  # added to an episode index, it gives another building of the same type


def capture_goal_image(simulator: Simulator, pose: Pose, rng: Generator) -> CameraFrame:
    """The image from the robot `pose` (world frame), with new lighting, exposure and tint."""
    camera = SimulatedCamera(simulator.camera.mount, rng)
    return CameraFrame(0.0, camera.capture(simulator.make_relit_renderer(rng), pose), camera.intrinsics)


def _sample_pose_near_keyframe(exploration: Exploration, half_width: float, rng: Generator) -> Pose:
    """A pose with a straight line to some keyframe that has at least `half_width` (m) of clearance."""
    while True:
        keyframe_pose = exploration.keyframe_poses[rng.integers(len(exploration.keyframe_poses))]
        radius = _MAX_KEYFRAME_OFFSET_M * math.sqrt(rng.random())
        angle = rng.uniform(0, math.tau)
        yaw = rng.uniform(-1, 1) * _MAX_KEYFRAME_OFFSET_RAD
        pose = keyframe_pose.compose(Pose(radius * math.cos(angle), radius * math.sin(angle), yaw))
        line = np.linspace(keyframe_pose.xy, pose.xy, 12)
        if exploration.scenario.ground_truth.clearance.get_values(line).min() >= half_width:
            return pose


def _sample_pose_on_path(ground_truth: GroundTruthMap, rng: Generator) -> Pose:
    """The start of a random path, facing along it as a driving robot would."""
    path = ground_truth.plan_path(*ground_truth.sample_start_and_goal(rng, 2.0, MAX_GOAL_DISTANCE_M))
    return Pose(*path[0])._replace(yaw=Pose(*path[0]).bearing_to(path[15]))


def _run_episode(spec: EpisodeSpec, exploration: Exploration, rng: Generator) -> Row:
    runner = exploration.restore_final_state(spec)
    navigator = runner.navigator
    other = Scenario(replace(spec, index=spec.index + _OTHER_BUILDING_STRIDE * int(rng.integers(1, 10**6)))).runner
    navigator.go_to_image(capture_goal_image(other.simulator, _sample_pose_on_path(other.ground_truth, rng), rng))
    is_rejected = navigator.status.state is State.FAILED
    goal = _sample_pose_near_keyframe(exploration, navigator.robot.half_width, rng)
    navigator.go_to_image(capture_goal_image(runner.simulator, goal, rng), search=spec.ablation == "wiped")
    result = replace(runner.run_and_score(goal), success_radius=IMAGE_GOAL_RADIUS_M)
    yaw_error = abs(normalize_angle(runner.simulator.base.pose.yaw - goal.yaw))
    return result.to_json() | {"other_refused": is_rejected, "degrees_off": math.degrees(yaw_error)}


run_image_goal_episodes = partial(run_on_explored_map, _run_episode)
