"""Small hand-made floor plans, and episodes in them."""

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.sim import seeds
from memory_nav.sim.camera_faults import NO_CAMERA_FAULT
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, make_box
from memory_nav.sim.simulator import Simulator

START = Pose(1.0, 1.0)
FAR_SIDE = Pose(3.5, 1.4)
CUPBOARD_VIEW_POSE = Pose(3.3, 3.1, -1.0)


def make_room(width, length, *walls):
    """`walls` are (x0, y0, x1, y1), in meters."""
    outer_walls = [
        (-0.1, -0.1, width + 0.1, 0),
        (-0.1, length, width + 0.1, length + 0.1),
        (-0.1, 0, 0, length),
        (width, 0, width + 0.1, length),
    ]
    return FloorPlan(
        "room", (width, length), [make_box(*wall, 0, WALL_HEIGHT_M, Material.WALL) for wall in [*outer_walls, *walls]]
    )


def make_divided_room():
    """A wall stands between START and the far corner, with the gap at its other end."""
    return make_room(5, 4, (2.45, 0, 2.55, 2.8))


def make_furnished_rooms():
    """The divided room, with furniture that distinguishes its parts."""
    plan = make_divided_room()
    plan.primitives += [
        make_box(4.4, 1.2, 5, 2.2, 0, 0.5, Material.FURNITURE),
        make_box(3.6, 0, 4.2, 0.4, 0, 0.9, Material.FURNITURE + 1),
        make_box(0, 3.2, 0.5, 4, 0, 0.7, Material.FURNITURE + 2),
        make_box(1.9, 0, 2.45, 0.4, 0, 0.4, Material.FURNITURE + 3),
    ]
    return plan


def make_simulation(
    plan, start=START, robot_name="waffle_pi", camera_fault=NO_CAMERA_FAULT, seed=9, odometry_model="ideal"
):
    robot = load_profile(robot_name)
    simulator = Simulator(
        plan,
        robot,
        start,
        seeds.make_generator("validation", seed),
        handicap=camera_fault,
        odometry_model=odometry_model,
    )
    return simulator, GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)


def make_episode(plan, start=START, device="cpu", **settings):
    return EpisodeRunner(*make_simulation(plan, start), create_navigator(NavigatorConfig(device=device, **settings)))


def make_textured_episode(plan, start=START, seed=12):
    """With patterned walls and floor, which are nearly untextured in `make_episode`."""
    return EpisodeRunner(*make_simulation(plan, start, seed=seed), create_navigator(NavigatorConfig(device="cpu")))


def sample_pose(rng):
    return Pose(*rng.uniform(-20, 20, 2), rng.uniform(-np.pi, np.pi))
