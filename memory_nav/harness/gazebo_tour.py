"""Records a bag in Gazebo without the navigator. A ground truth controller replaces teleoperation.

python -m memory_nav.harness.gazebo_tour WORLD DIRECTORY [--seconds 300] [--seed K] [--robot NAME]
"""

import argparse
import sys
from pathlib import Path

from geometry_msgs.msg import Twist

from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.output_paths import check_output_path
from memory_nav.harness.gazebo.session import GazeboWorld
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds
from memory_nav.sim.oracle_controller import OracleController


def record_tour(world: GazeboWorld, bag: Path, duration: float, seed: int, log_directory: Path) -> bool:
    """Records `duration` simulated seconds. Returns False if a collision ended it early."""
    controller = OracleController(world.ground_truth, rng := seeds.make_generator("validation", 13, seed))
    with world.open_simulation(world.ground_truth.sample_pose(rng), log_directory) as run:
        publisher = run.client.node.create_publisher(Twist, "cmd_vel", 10)
        twist = Twist()
        with run.record_bag(bag, log_directory):
            end_time = run.backend.time + duration
            while run.backend.time < end_time and not run.backend.collided:
                twist.linear.x, twist.angular.z = controller.compute_command(run.backend.pose)
                publisher.publish(twist)
                run.sleep_sim_time(0.07)
        return not run.backend.collided


def main() -> int:
    parser = argparse.ArgumentParser(description="Record a bag of a drive in Gazebo.")
    parser.add_argument("world")
    parser.add_argument("bag", type=Path)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--robot", default="waffle_pi")
    options = parser.parse_args()
    check_output_path(options.bag)
    world = GazeboWorld(options.world, NavigatorConfig(options.robot), has_lidar=True)
    is_complete = record_tour(world, options.bag, options.seconds, abs(options.seed), Path("runs/tour"))
    print(f"saved {options.bag}" + ("" if is_complete else " (ended early by a collision)"))
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
