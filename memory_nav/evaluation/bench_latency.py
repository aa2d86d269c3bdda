"""Times the production Navigator on one core, while it drives."""

import itertools
import math
import platform
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm, trange

from memory_nav.core.file_io import write_json
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import decode_raw
from memory_nav.core.output_paths import check_json_output_path
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.evaluation import bench_dnc
from memory_nav.evaluation.metrics import Report
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_stages, warm_up
from memory_nav.navigation.navigator import Navigator
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.simulator import Simulator

_WIDTH = 640
_HEIGHT = 480
_BUILDING_SIDES_M = {"small": 6, "large": 60}
_MAPPING_SPACING_M = 2.5
_MAPPING_HEADING_COUNT = 6


class LatencyBenchmark:
    def __init__(self, config: NavigatorConfig, plan: FloorPlan) -> None:
        self.stages = create_stages(config, networks=warm_up(config))
        self.navigator = Navigator(self.stages)
        self._rng = rng = seeds.make_generator("validation", 8, 1)
        robot = self.navigator.robot
        self._ground_truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
        self._simulator = Simulator(plan, robot, self._ground_truth.sample_pose(rng), rng, (_WIDTH, _HEIGHT))

    @torch.inference_mode()
    def map_building(self) -> None:
        """Teleports the robot over the whole building, which is much faster than driving."""
        base = self._simulator.base
        start = base.pose
        for x, y in tqdm(self._ground_truth.get_spaced_points(_MAPPING_SPACING_M).tolist(), "mapping", mininterval=2):
            for heading_index in range(_MAPPING_HEADING_COUNT):
                base.pose = Pose(x, y, heading_index * math.tau / _MAPPING_HEADING_COUNT)
                frame = CameraFrame(0.0, self._simulator.capture(), self._simulator.camera.intrinsics)
                self.stages.slam.update(self.stages.perception.encode_frame(frame, start.between(base.pose)))
        base.pose = start

    @torch.inference_mode()
    def fill_rows(self) -> None:
        """Fills the memory with copies of its keyframes, so that each new keyframe must reuse a row."""
        keyframes = self.navigator.neural_map.keyframes
        free_row_count = keyframes.dnc.rows - len(keyframes)
        for submap_pose, data in itertools.islice(itertools.cycle(list(keyframes)), free_row_count):
            self.navigator.neural_map.write_head.add(submap_pose, data, submap_pose.pose, np.empty(0, int))

    def iterate_latencies(self) -> Iterator[float]:
        """Milliseconds from an image's bytes to a command, always with an active goal. Rendering is excluded."""
        simulator = self._simulator
        while True:
            if not self.navigator.status.state.has_goal:
                self.navigator.go_to(simulator.to_odom_frame(self._ground_truth.sample_pose(self._rng)))
            data = simulator.capture()[..., ::-1].tobytes()
            start_time = time.perf_counter()
            self.navigator.add_odometry(simulator.time, simulator.time, simulator.base.odometry)
            image = decode_raw(data, "bgr8", _WIDTH, _HEIGHT, 3 * _WIDTH)
            self.navigator.add_frame(CameraFrame(simulator.time, image, simulator.camera.intrinsics))
            command = self.navigator.step(simulator.time).command
            yield 1000 * (time.perf_counter() - start_time)
            simulator.step(command)


def _measure_latencies(frame_count: int, *benchmarks: LatencyBenchmark) -> np.ndarray:
    """Milliseconds, (benchmarks, frame_count). Frames are interleaved, so that other load slows all alike."""
    iterators = [benchmark.iterate_latencies() for benchmark in benchmarks]
    return np.array([list(map(next, iterators)) for _ in trange(frame_count, desc="frames", mininterval=2)]).T


def _report_latencies(key: str, title: str, latencies: np.ndarray) -> Report:
    median, p99 = np.percentile(latencies, (50, 99)).tolist()
    print(f"{title}: median {median:.1f} ms, 99th percentile {p99:.1f} ms")
    return {f"{key}_ms_median": median, f"{key}_ms_p99": p99}


def _compare_building_sizes(config: NavigatorConfig, frame_count: int) -> Report:
    benchmarks = [
        LatencyBenchmark(config, buildings.generate_square_building(seeds.make_generator("validation", 8, side), side))
        for side in _BUILDING_SIDES_M.values()
    ]
    for benchmark in benchmarks:
        benchmark.map_building()
    latencies = _measure_latencies(frame_count, *benchmarks)
    report: Report = {}
    for index, (key, side) in enumerate(_BUILDING_SIDES_M.items()):
        report |= _report_latencies(key, f"in a mapped {side}x{side} m building", latencies[index])
    return report | {"large_over_small": report["large_ms_median"] / report["small_ms_median"]}


def _benchmark_dnc(row_count: int, device: torch.device) -> Report:
    baseline, sparse = bench_dnc.measure_step_times(row_count, device)
    comparison = f"{baseline / sparse:.1f} times as fast as {bench_dnc.get_baseline_name()} ({baseline:.1f} ms)"
    print(f"DNC step with {row_count:,} rows: {sparse:.2f} ms, {comparison}")
    values = {"speedup": baseline / sparse, "ms": sparse, "baseline_ms": baseline}
    return {f"dnc_{key}_{row_count}": value for key, value in values.items()}


def run_latency_benchmark(config: NavigatorConfig, frame_count: int, is_large: bool, output_path: Path | None) -> None:
    check_json_output_path(output_path, "frame_ms_median", "frames", "machine")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    plan = buildings.generate_building("office", seeds.make_generator("validation", 8), furnished=True)
    benchmark = LatencyBenchmark(config, plan)
    device = benchmark.navigator.device
    encoder_name = benchmark.stages.perception.encoder.name
    backend = benchmark.stages.perception.encoder.backend
    latencies = _measure_latencies(frame_count, benchmark)
    report = _report_latencies(
        "frame",
        f"{_WIDTH}x{_HEIGHT} frame to command with the {encoder_name} encoder on {device} in {backend}",
        latencies,
    )
    if device.type == "cuda":
        report["gpu_mb"] = torch.cuda.max_memory_reserved(device) / 1e6
        print(f"GPU memory, without the CUDA context: {report['gpu_mb']:.0f} MB")
    report |= _benchmark_dnc(1024, device)
    if is_large:
        report |= _benchmark_dnc(4096, device)
        benchmark.fill_rows()
        latencies = _measure_latencies(frame_count, benchmark)
        title = f"with {len(benchmark.navigator.neural_map.keyframes):,} rows in use"
        report |= _report_latencies("full_rows", title, latencies) | _compare_building_sizes(config, frame_count)
    report |= {"frames": frame_count, "device": str(device), "encoder": backend, "encoder_name": encoder_name}
    report |= {"dnc_baseline": bench_dnc.get_baseline_name(), "machine": platform.machine(), "torch": torch.__version__}
    write_json(report, output_path)
