import numpy as np
import pytest
import torch
import yaml
from scenes import FAR_SIDE, START, make_divided_room, make_episode, make_room

from memory_nav.cli.main import main
from memory_nav.control import policy_features
from memory_nav.control.controller import ControlOutput
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.status import State
from memory_nav.core.task_spec import TaskSpec
from memory_nav.mapping.occupancy_grid import UNKNOWN_CELL
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.registry import NETWORK_TYPES, build_network
from memory_nav.memory.visualization import HEIGHT, WIDTH
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.navigation.policy_file import Policy, save_policy
from memory_nav.training.policies.dagger_controller import DaggerController
from memory_nav.training.policies.raycast_environment import RaycastEnvironment


def write_policy(directory, network_type="lstm", task="RobotWithMap", spec=None, fixed_action=None):
    torch.manual_seed(0)
    network = build_network(spec or policy_features.ROBOT_TASKS[task], NetworkConfig(network_type, width=8))
    if fixed_action is not None:
        network.to_scores.bias.data[fixed_action] = 50
    save_policy(Policy(network, {"name": task, "steps": 9}, "dagger"), path := directory / "policy.safetensors")
    return str(path)


def test_shipped_policy_reaches_goal_behind_wall():
    episode = make_episode(make_divided_room(), driver="learned")
    assert episode.go_to(FAR_SIDE).outcome == "arrived"
    assert episode.navigator._controller.views


@pytest.mark.parametrize("task", policy_features.ROBOT_TASKS)
def test_collision_monitor_stops_policy_that_only_drives_forward(task, robot, tmp_path):
    full_speed_action = policy_features.find_nearest_action(Velocity(robot.limits.speed, 0), robot.limits)
    episode = make_episode(
        make_room(2.4, 2), checkpoint=write_policy(tmp_path, task=task, fixed_action=full_speed_action)
    )
    episode.navigator.go_to(Pose(4))
    status, _ = episode.run(9)
    assert episode.simulator.base.path_length > 0.8
    assert not episode.simulator.base.collided
    assert status.state is not State.ARRIVED


@pytest.mark.parametrize("network_type", NETWORK_TYPES)
def test_each_network_drives_renders_attention_and_resets_with_map(network_type, tmp_path):
    episode = make_episode(make_room(4, 2), checkpoint=write_policy(tmp_path, network_type, "RobotWithoutMap"))
    navigator = episode.navigator
    navigator.go_to(Pose(2))
    assert any([any(episode.step()) for _ in range(7)])  # noqa: C419
    assert navigator.render_attention().shape == (HEIGHT, WIDTH, 3)
    assert all(
        value.any() for name, value in navigator._controller._state.items() if name in ("hidden", "frames", "map")
    )
    navigator.clear_memory()
    assert not any(value.any() for value in navigator._controller._state.values())


def test_policy_trained_on_other_task_is_rejected(tmp_path):
    with pytest.raises(UserError, match="trained on IMaze"):
        create_navigator(
            NavigatorConfig(checkpoint=write_policy(tmp_path, task="IMaze", spec=TaskSpec((32, 32, 3), 0, 3)))
        )


def test_peaked_scores_decode_to_their_action_and_tie_is_not_blended(robot):
    actions = np.eye(policy_features.WITH_MAP.actions) * 50
    velocities = [policy_features.decode_velocity(scores, robot.limits) for scores in actions]
    assert [policy_features.find_nearest_action(velocity, robot.limits) for velocity in velocities] == list(
        range(len(actions))
    )
    left, right = (policy_features.find_nearest_action(Velocity(0, turn), robot.limits) for turn in (1.3, -1.3))
    tie_velocity = policy_features.decode_velocity(actions[left] + actions[right], robot.limits)
    assert abs(tie_velocity.angular) == pytest.approx(1.3)


def test_ring_costs_are_lowest_along_path(rng):
    for _ in range(20):
        pose = Pose(*rng.uniform(-5, 5, 3))
        direction_index = rng.integers(16)
        path = pose.compose(Pose(0, 0, direction_index * np.pi / 8)).to_parent(np.outer(np.arange(30) * 0.05, [1, 0]))
        costs = policy_features.compute_ring_costs(pose, path).reshape(3, 16)
        assert costs.argmin(1).tolist() == [direction_index] * 3
        assert costs.min(1) == pytest.approx(-1)


@pytest.mark.parametrize("task", policy_features.ROBOT_TASKS)
def test_dagger_writes_policy_that_drives(task, tmp_path):
    algorithm = {"name": "dagger", "rounds": 2, "episodes": 2, "batch": 2}
    experiment = {"task": {"name": task, "steps": 4}, "network": {"kind": "dnc", "width": 8}, "rules": [algorithm]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(experiment))
    assert main(["learn", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "run")]) == 0
    episode = make_episode(make_room(4, 2), checkpoint=str(tmp_path / "run" / "policy.safetensors"))
    episode.navigator.go_to(Pose(2))
    episode.step()
    assert "usage" in episode.navigator._controller.traces


def test_mapless_inputs_are_unchanged_by_loop_closure(tmp_path, monkeypatch):
    episode = make_episode(make_room(4, 2), checkpoint=write_policy(tmp_path, task="RobotWithoutMap"))
    navigator = episode.navigator
    inputs = []
    controller = navigator._controller

    def record_inputs(request):
        inputs.append(np.hstack(controller._make_inputs(request)[1:]))
        return ControlOutput(STOP)

    monkeypatch.setattr(controller, "compute_velocity_command", record_inputs)
    navigator.go_to(Pose(2, 0.5))
    episode.step()
    navigator._slam._map_to_filtered = Pose(0.2, 0.1, 0.1)
    for _ in range(6):
        episode.step()
    assert len(inputs) > 1
    assert inputs[-1] == pytest.approx(inputs[0])


def test_mapless_decoding_does_not_spin_on_uniform_forward_scores(robot):
    spin_action = policy_features.find_nearest_action(Velocity(0, -1.3), robot.limits)
    scores = np.zeros(policy_features.WITHOUT_MAP.actions)
    scores[spin_action] = 2
    assert policy_features.decode_mapless_velocity(scores, robot.limits) == pytest.approx(
        (0.625 * robot.limits.speed, 0)
    )
    scores[spin_action] = 6
    assert policy_features.decode_mapless_velocity(scores, robot.limits) == (0, -1.3)


def make_raycast_environment(plan, robot, rng):
    network = build_network(policy_features.WITHOUT_MAP, NetworkConfig("lstm"))
    controller = DaggerController(network, robot, 1.0, np.random.default_rng(0))
    return RaycastEnvironment(plan, robot, START, controller, rng), controller.samples


def test_raycast_expert_reaches_goal_behind_unknown_wall(robot, rng):
    environment, _ = make_raycast_environment(make_divided_room(), robot, rng)
    frames = environment.run_to_goal(FAR_SIDE)
    next(frames)
    assert environment.occupancy.get_values(FAR_SIDE.xy).tolist() == list(UNKNOWN_CELL)
    assert sum(1 for _ in frames) < 600
    assert environment.base.pose.distance_to(FAR_SIDE) < 0.25
    assert not environment.base.collided


def test_raycast_features_match_encoder_features(robot, rng, tmp_path):
    environment, samples = make_raycast_environment(make_divided_room(), robot, rng)
    next(environment.run_to_goal(FAR_SIDE))
    episode = make_episode(make_divided_room(), checkpoint=write_policy(tmp_path, task="RobotWithoutMap"))
    episode.step()
    assert samples[0][0] == pytest.approx(
        policy_features.make_opening_features(episode.navigator._controller.frame_features), abs=0.2
    )
