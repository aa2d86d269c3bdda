"""A run is recorded over real topics, and the bag is played to the real node."""

import json

import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import TwistStamped
from rclpy.executors import SingleThreadedExecutor
from scenes import FAR_SIDE, make_divided_room, make_simulation

from memory_nav.cli.main import main
from memory_nav.harness.live_run import open_local_node, open_simulated_run
from memory_nav.harness.processes import make_python_command, make_ros_arguments, run_process
from memory_nav.harness.replay_remappings import COMMAND_TOPIC, NAMESPACE, REMAPPINGS, make_player_arguments
from memory_nav.navigation.config import NavigatorConfig


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    with (
        open_simulated_run(NavigatorConfig(), *make_simulation(make_divided_room()), directory) as run,
        run.record_bag(directory / "bag", directory),
    ):
        assert run.go_to(FAR_SIDE).success
    return directory / "bag"


def test_replay_of_recorded_run_reads_all_topics_and_agrees_with_commands(bag, tmp_path):
    assert main(["replay", str(bag), "--out", str(tmp_path)]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    roles = {topic["role"] for topic in metrics["topics"]}
    assert roles == {"image", "camera_info", "odom", "scan", "cmd_vel", "goal"}
    assert (metrics["losses"], metrics["unreadable"]) == ([], [])
    assert metrics["metres"] > 4
    assert metrics["commands"]["agreeing"] > 0.5


def test_node_with_bag_player_publishes_only_in_replay_namespace(bag):
    options = make_ros_arguments({"use_sim_time": True}, [("__ns", NAMESPACE), *REMAPPINGS])
    player_command = make_python_command(
        "memory_nav.harness.bag_player", str(bag), "--rate=4", *make_player_arguments()
    )
    speeds = []
    published_topics = set()
    with (
        open_local_node() as node,
        run_process(make_python_command("memory_nav", "node", *options)) as navigator,
        run_process(player_command) as player,
    ):
        node.create_subscription(TwistStamped, "/cmd_vel", pytest.fail, 10)
        node.create_subscription(
            TwistStamped, f"{NAMESPACE}/{COMMAND_TOPIC}", lambda message: speeds.append(message.twist.linear.x), 10
        )
        (executor := SingleThreadedExecutor(context=node.context)).add_node(node)
        while player.poll() is None and navigator.poll() is None:
            executor.spin_once(timeout_sec=0.1)
            published_topics |= {name for name, _ in node.get_topic_names_and_types() if node.count_publishers(name)}
        executor.shutdown()
    assert player.returncode == 0
    assert max(speeds) > 0.1
    assert {name for name in published_topics if not name.startswith(NAMESPACE)} <= {"/rosout", "/parameter_events"}
    assert not any("cmd_vel" in name for name in published_topics)
