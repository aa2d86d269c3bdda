"""Builds a Navigator's stages."""

from dataclasses import replace

import numpy as np
import torch

from memory_nav.control.collision_monitor import CollisionMonitor
from memory_nav.control.laser_scan_source import LaserScanSource
from memory_nav.control.learned_controller import LearnedController
from memory_nav.control.path_follower import PathFollower
from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount, load_profile
from memory_nav.core.sensor_data import FRAME_PERIOD_S, CameraFrame
from memory_nav.localization.place_matcher import PlaceMatcher
from memory_nav.localization.slam import Slam
from memory_nav.mapping.map_serializer import MapSerializer
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.navigator import Navigator, Stages
from memory_nav.navigation.networks import Networks, load_networks
from memory_nav.perception.pipeline import PerceptionPipeline
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer


@torch.inference_mode()
def create_stages(
    config: NavigatorConfig, mount: CameraMount | None = None, networks: Networks | None = None
) -> Stages:
    """`mount` replaces the profile's in perception. Use `_replace` on the result to supply a stage of your own."""
    robot = load_profile(config.robot)
    encoder, fusion, place_models, driver = networks or load_networks(config)
    device = encoder.device
    switches = {
        "extrinsics_estimator": config.refine_mount,
        "odometry_tracker": config.close_loops,
        "loop_closure": config.close_loops,
    }
    configs = config.stages.disable_components([name for name, is_enabled in switches.items() if not is_enabled])
    controller = LearnedController(driver, robot) if driver else PathFollower(robot, configs.control.path_follower)
    synchronizer = SensorSynchronizer(config.stale_after, configs.perception.synchronizer)
    perception = PerceptionPipeline(encoder, mount or robot.camera, synchronizer, configs.perception)
    serializer = MapSerializer(robot.camera, fusion, place_models, config.place_rows, device, configs.mapping)
    slam = Slam(
        serializer.create_map,
        PlaceMatcher(place_models, robot.camera, device, configs.localization),
        robot,
        configs.localization,
    )
    laser_source = LaserScanSource(robot, configs.control) if config.lidar_check else None
    collision_monitor = CollisionMonitor(robot.limits, configs.control.collision_monitor, laser_source)
    return Stages(config, robot, device, synchronizer, perception, slam, serializer, controller, collision_monitor)


def create_navigator(config: NavigatorConfig) -> Navigator:
    return Navigator(create_stages(config))


def warm_up(config: NavigatorConfig) -> Networks:
    """Compiles and loads all that a goal needs, so that the first real one never waits for it while moving."""
    networks = load_networks(config)
    navigator = Navigator(create_stages(replace(config, lidar_check=False), networks=networks))
    navigator.go_to(Pose(2.0))
    texture = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8).repeat(6, 0).repeat(8, 1)
    for index in range(6):
        now = FRAME_PERIOD_S * index
        # The image moves, so that optical flow runs too.
        frame = CameraFrame(now, np.roll(texture, 2 * index, 0), Intrinsics.from_fov(320, 240, 60))
        navigator.add_odometry(now, now, Pose(1.1 * now))
        navigator.add_frame(frame)
        navigator.step(now)
    navigator.return_home()
    navigator.go_to_image(frame)
    return networks


def create_warm_navigator(config: NavigatorConfig) -> Navigator:
    return Navigator(create_stages(config, networks=warm_up(config)))
