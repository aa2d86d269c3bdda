"""Measures the real node's resident memory while it drives to random goals in one building."""

import argparse
import os
import sys
from pathlib import Path

from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.file_io import write_json
from memory_nav.core.output_paths import check_json_output_path
from memory_nav.core.robot_profile import load_profile
from memory_nav.harness.live_run import open_simulated_run
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene import buildings
from memory_nav.sim.simulator import Simulator


def read_resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    check_json_output_path(options.json, "trips")
    config = NavigatorConfig()
    robot = load_profile(config.robot)
    plan = buildings.generate_building("office", rng := seeds.make_generator("validation", 12))
    ground_truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
    simulator = Simulator(plan, robot, ground_truth.sample_pose(rng), rng)
    rows = []
    with open_simulated_run(config, simulator, ground_truth, Path("runs/endurance")) as run:
        while simulator.time < 60 * options.minutes:
            result = run.go_to(ground_truth.sample_pose(rng))
            megabytes = read_resident_megabytes(run.processes["the node"].pid)
            rows.append({"minute": simulator.time / 60, "megabytes": megabytes, **result.to_json()})
            print(f"minute {simulator.time / 60:.1f}: {megabytes:.0f} MB; {result}", flush=True)
    write_json({"trips": rows}, options.json)
    return 0


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
