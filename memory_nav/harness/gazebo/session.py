"""Starts Gazebo, the bridge and the node together, with a ground truth client for scoring."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.harness.gazebo import server
from memory_nav.harness.gazebo.ground_truth_client import GazeboGroundTruthClient
from memory_nav.harness.live_run import LiveRun, open_local_node, open_log
from memory_nav.harness.processes import make_python_command, run_process
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.odometry_noise import ODOMETRY_MODELS
from memory_nav.sim.sdf.robot_model import make_robot_model
from memory_nav.sim.sdf.world_import import load_world_occupancy

_MAX_REAL_TIME_FACTOR = 2.5  # the node's latency in simulated time grows by the same factor


class GazeboWorld:
    """Poses are in the world frame. `backend` is set while a simulation is open."""

    def __init__(
        self,
        name_or_path: str,
        config: NavigatorConfig,
        has_lidar: bool = False,
        odometry: str = "typical",
        seed: int = 0,
    ) -> None:
        """The robot's odometry errors are drawn once, from the model `odometry`."""
        self.path = server.find_world(name_or_path)
        self._name = server.read_world_name(self.path)
        self._config = config
        self._robot = load_profile(config.robot)
        occupancy, self._floor_height = load_world_occupancy(self.path, self._robot.height)
        self.ground_truth = GroundTruthMap(occupancy, self._robot)
        errors = ODOMETRY_MODELS[odometry].sample_errors(seeds.make_generator("validation", 13, seed))
        self._model = make_robot_model(self._robot, errors, has_lidar)

    @contextmanager
    def open_simulation(self, start: Pose, log_directory: Path, is_headless: bool = True) -> Iterator[LiveRun]:
        """Starts Gazebo and the bridge, without the navigation node."""
        bridge_command = make_python_command("memory_nav.harness.gazebo.bridge")
        with ExitStack() as stack:
            world = server.add_contact_system(self.path, Path(stack.enter_context(TemporaryDirectory())))
            node = stack.enter_context(open_local_node())
            logs = {name: stack.enter_context(open_log(log_directory, name)) for name in ("gazebo", "bridge")}
            bridge = stack.enter_context(run_process(bridge_command, logs["bridge"]))
            gazebo = stack.enter_context(
                server.run_gazebo(world, self._model, start, self._floor_height, is_headless, logs["gazebo"])
            )
            resting_height = self._floor_height - server.SPAWN_DEPTH_M
            self.backend = stack.enter_context(closing(GazeboGroundTruthClient(self._name, resting_height)))
            run = LiveRun(node, self.backend, self.ground_truth, self._robot.limits.speed)
            run.processes |= {"the bridge": bridge, "Gazebo": gazebo}
            run.sleep_sim_time(0.1)
            if is_headless:
                self.backend.set_real_time_factor(_MAX_REAL_TIME_FACTOR, server.read_physics_step_size(self.path))
            yield run

    @contextmanager
    def open_run(
        self, start: Pose, log_directory: Path, is_headless: bool = True, memory_file: Path | None = None
    ) -> Iterator[LiveRun]:
        with (
            self.open_simulation(start, log_directory, is_headless) as run,
            run.run_node(self._config, memory_file, log_directory),
        ):
            reset_episode(run, start)
            yield run


def reset_episode(run: LiveRun, start: Pose) -> None:
    """Teleports the robot to `start`, and clears the node's map."""
    run.teleport(start)
    run.call_service("clear_memory")
    run.sleep_sim_time(0.2)
