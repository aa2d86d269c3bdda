"""One shortened episode of each suite, through the command line. The keys of `eval --json` are public."""

import json

import numpy as np
import pytest
from scenes import make_room

from memory_nav.cli.main import main
from memory_nav.core.geometry import Pose
from memory_nav.evaluation import metrics, stairwell_placement
from memory_nav.evaluation import scenario as scenario_module
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.scenario import EpisodeSpec, Scenario
from memory_nav.evaluation.suites import dynamic_scene, exploration, odometry_drift, point_goal
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, make_box

REPORT_KEYS = "suite split seed odometry handicap ablation robot fusion driver count success contact_rate spl episodes"
RESULT_KEYS = "episode plan furnished success spl outcome stopped contact miss shortest driven seconds reason radius"
EPISODE_KEYS = {
    "goals": f"{RESULT_KEYS} map input_faults",
    "revisit": f"{RESULT_KEYS} wiped earlier tour_contact",
    "home": f"{RESULT_KEYS} toured tour_contact wiped",
    "explore": "episode plan furnished success outcome contact mapped driven seconds spl back",
    "photo": f"{RESULT_KEYS} other_refused degrees_off",
    "resume": f"{RESULT_KEYS} sure sure_and_wrong locating_seconds locating_metres",
    "change": f"{RESULT_KEYS} door_shut crossed",
    "drift": f"{RESULT_KEYS} toured loops tour_contact",
}


def make_two_room_plan(*_):
    plan = make_room(7, 4, (3.45, 0, 3.55, 0.5), (3.45, 1.5, 3.55, 2.5), (3.45, 3.5, 3.55, 4))
    plan.doors = [make_box(3.45, y, 3.55, y + 1, 0, WALL_HEIGHT_M, Material.WALL) for y in (0.5, 2.5)]
    plan.primitives += [
        make_box(6.6, 1.2, 7, 2.2, 0, 0.5, Material.FURNITURE),
        make_box(4.6, 0, 5.2, 0.3, 0, 0.9, Material.FURNITURE + 1),
        make_box(1.5, 3.6, 2.2, 4, 0, 0.7, Material.FURNITURE + 2),
    ]
    return plan


@pytest.fixture(autouse=True)
def _shorten_suites(monkeypatch):
    monkeypatch.setattr(buildings, "generate_building", make_two_room_plan)
    for module in (dynamic_scene, odometry_drift, exploration):
        monkeypatch.setattr(module, "EPISODES_PER_PLAN", 1)
    monkeypatch.setattr(point_goal, "REVISIT_TOUR_GOAL_COUNT", 1)
    monkeypatch.setattr(point_goal, "HOME_TOUR_LENGTH_M", 2.0)
    monkeypatch.setattr(dynamic_scene, "_MIN_DOOR_COUNT", 2)
    monkeypatch.setattr(odometry_drift, "_MIN_TOUR_LENGTH_M", 4.0)
    monkeypatch.setattr(odometry_drift, "_MIN_GOAL_DISTANCE_M", 3.0)
    monkeypatch.setattr(odometry_drift, "_MIN_LOOP_LENGTH_M", 0.5)


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    """Shared, so that the plan is explored once."""
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("suite", EPISODE_KEYS)
def test_suite_succeeds_and_reports_the_public_keys(suite, cache_directory, tmp_path, monkeypatch):
    if suite in ("revisit", "home"):
        monkeypatch.setattr(point_goal, "MIN_GOAL_DISTANCE_M", 2.0)
        monkeypatch.setattr(scenario_module, "MIN_GOAL_DISTANCE_M", 2.5)
        monkeypatch.setattr(scenario_module, "MAX_GOAL_DISTANCE_M", 3.5)
    path = tmp_path / "report.json"
    command = f"eval --suite {suite} --episodes 1 --split validation --device cpu --furniture boxes"
    assert main([*command.split(), "--keep", str(cache_directory), "--json", str(path)]) == 0
    report = json.loads(path.read_text())
    (episode,) = report["episodes"]
    assert set(report) >= set(REPORT_KEYS.split())
    assert set(episode) >= set(EPISODE_KEYS[suite].split())
    assert (report["success"], report["contact_rate"]) == (1, 0), episode
    assert report["episode_contact_rate"] == 0


def test_stairwell_lies_beside_the_route_and_driving_into_it_is_scored_as_a_fall(library):
    spec = EpisodeSpec(
        "goals",
        "validation",
        0,
        0,
        NavigatorConfig(device="cpu"),
        furniture="meshes",
        has_stairwell=True,
    )
    scenario = Scenario(spec)
    assert scenario.plan.meshes
    drop_mask = scenario.plan.rasterize(scenario.plan.drops[-1:], 0.05)
    drop_points = drop_mask.to_points(*np.nonzero(drop_mask.cells))
    path = scenario.ground_truth.plan_path(scenario.start, scenario.goal)
    assert np.linalg.norm(path[:, None] - drop_points, axis=2).min() < 0.4
    scenario.runner.simulator.base.pose = Pose(*drop_points[0].tolist())
    result = scenario.runner.go_to(scenario.goal)
    assert (result.outcome, result.success, result.to_json()["contact"]) == ("fall", False, True)


def test_plan_without_room_for_a_stairwell_is_replaced(monkeypatch):
    plans = iter([make_room(7, 0.9), make_room(7, 4)])
    monkeypatch.setattr(buildings, "generate_building", lambda *_: next(plans))
    monkeypatch.setattr(stairwell_placement, "_ATTEMPT_COUNT", 20)
    scenario = Scenario(EpisodeSpec("goals", "validation", 0, 0, NavigatorConfig(device="cpu"), has_stairwell=True))
    assert (next(plans, None), len(scenario.plan.drops)) == (None, 1)


def test_revisit_with_contact_in_tour_counts_only_in_episode_contact_rate(monkeypatch, tmp_path, capsys):
    collisions = iter([True, False, False])  # the tour, the baseline with an empty map, the scored goal
    monkeypatch.setattr(
        EpisodeRunner, "run_and_score", lambda *_: metrics.EpisodeResult(True, next(collisions), 0, 6, 6, 9, "")
    )
    path = tmp_path / "report.json"
    command = "eval --suite revisit --episodes 1 --split validation --device cpu --furniture boxes"
    assert main([*command.split(), "--json", str(path)]) == 0
    report = json.loads(path.read_text())
    assert report["episodes"][0]["tour_contact"] is True
    assert (report["contact_rate"], report["episode_contact_rate"]) == (0, 1)
    assert report["episode_contact_rate_interval"] == pytest.approx((0.2065, 1), abs=1e-4)
    assert "contact over the whole episode 100.0% (20.7% to 100.0%)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"contact": True}, 1),
        ({"contact": True, "tour_contact": True}, 1),
        ({"contact": False, "back": {"contact": True}}, 1),
        ({"contact": False, "tour_contact": False, "wiped": {"contact": True}}, 0),
    ],
)
def test_episode_contact_rate_counts_each_episode_once_and_ignores_the_baseline(row, expected):
    assert metrics.has_episode_contact(row) == expected
