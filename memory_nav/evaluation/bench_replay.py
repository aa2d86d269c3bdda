"""Times the `replay` command on 640x480, 30 Hz bags, and on one ten times as long. It needs 4 GB of disk.

python -m memory_nav.evaluation.bench_replay
"""

import math
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import cv2

from memory_nav.bags import messages
from memory_nav.bags.writer import make_pose_fields, make_record, write_ros2_bag
from memory_nav.core.file_io import open_temp_directory
from memory_nav.core.robot_profile import load_profile
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.oracle_controller import OracleController
from memory_nav.sim.scene import buildings
from memory_nav.sim.simulator import Simulator

_BAG_FORMATS_AND_DURATIONS_S = (("raw", 120), ("JPEG", 60), ("JPEG", 600))


def generate_records(image_format: str, duration: float) -> Iterator[messages.Record]:
    """The records of `duration` seconds of driving. Each frame is sent three times, since replay skips two in three."""
    rng = seeds.make_generator("validation", 14)
    robot = load_profile("waffle_pi")
    assert robot.lidar is not None
    plan = buildings.generate_building("office", rng, furnished=True)
    ground_truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
    simulator = Simulator(plan, robot, ground_truth.sample_pose(rng), rng, (640, 480))
    controller = OracleController(ground_truth, rng)
    size = {"width": 640, "height": 480}
    camera_info: dict[str, Any] = size | {"k": simulator.camera.intrinsics.matrix}
    image_type = messages.COMPRESSED_IMAGE if image_format == "JPEG" else messages.IMAGE
    while (now := simulator.time) < duration:
        rgb = simulator.capture()
        image: dict[str, Any] = size | {"encoding": "rgb8", "step": 3 * 640, "data": rgb}
        if image_format == "JPEG":
            image = {"format": "jpeg", "data": cv2.imencode(".jpg", rgb[..., ::-1])[1]}
        ranges = simulator.base.scan_ranges(robot.lidar.pose, 360)
        yield make_record("/scan", messages.SCAN, now, ranges=ranges, range_max=8, angle_increment=math.tau / 360)
        previous_odometry = simulator.base.odometry
        simulator.step(controller.compute_command(simulator.base.pose))
        for fraction in (0, 1 / 3, 2 / 3):
            stamp = now + 0.1 * fraction
            pose = make_pose_fields(previous_odometry.interpolate(simulator.base.odometry, fraction))
            yield make_record("/odom", messages.ODOMETRY, stamp, pose={"pose": pose})
            yield make_record("/camera/camera_info", messages.CAMERA_INFO, stamp, **camera_info)
            yield make_record("/camera/image_raw", image_type, stamp, **image)


def main() -> None:
    for image_format, duration in _BAG_FORMATS_AND_DURATIONS_S:
        with open_temp_directory() as directory:
            bag = write_ros2_bag(generate_records(image_format, duration), directory / "bag")
            arguments = ["replay", str(bag), "--out", str(directory / "report"), "--device", "cpu"]
            os.sync()  # otherwise flushing the bag would be timed too
            start_time = time.perf_counter()
            pid = os.posix_spawn(sys.executable, [sys.executable, "-m", "memory_nav", *arguments], os.environ)
            _, status, usage = os.wait4(pid, 0)
            elapsed = time.perf_counter() - start_time
            if status:
                raise RuntimeError(f"replay exited with status {os.waitstatus_to_exitcode(status)}")
            timing = f"{image_format}, {duration} s: took {elapsed:.1f} s, {duration / elapsed:.1f} times real time"
            report_megabytes = (directory / "report/report.html").stat().st_size / 1e6
            print(f"{timing}; peak {usage.ru_maxrss / 1000:.0f} MB; report {report_megabytes:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
