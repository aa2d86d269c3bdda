import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from bag_forms import compress_image, encode_with_false_size, record_episodes, replace_stamp, rewrite_record, write_ros1
from scenes import FAR_SIDE, START, make_episode, make_furnished_rooms

from memory_nav.bags import messages
from memory_nav.bags.reader import open_bag
from memory_nav.bags.recording import ScanEvent
from memory_nav.bags.writer import write_ros2_bag
from memory_nav.cli.main import main
from memory_nav.core.assets import SHIPPED_CHECKPOINT
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.models.checkpoint import load_checkpoint, save_checkpoint
from memory_nav.navigation.factory import create_stages
from memory_nav.navigation.navigator import Navigator
from memory_nav.replay import reference_labels
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.training import finetune
from memory_nav.training.datasets import bag_dataset, shards


@pytest.fixture(scope="module")
def live_run():
    episode = make_episode(make_furnished_rooms())
    return episode, record_episodes(episode, FAR_SIDE, Pose(3.5, 3.2))


@pytest.fixture(scope="module")
def bag(live_run, tmp_path_factory):
    return write_ros2_bag(live_run[1], tmp_path_factory.mktemp("bags") / "<b>drive")


def run_replay(bag, output_directory, *options):
    assert main(["replay", str(bag), "--out", str(output_directory), "--device", "cpu", *options]) == 0
    return json.loads((output_directory / "metrics.json").read_text())


@pytest.fixture(scope="module")
def report(bag, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    return directory, run_replay(bag, directory, "--save-memory")


@pytest.fixture(scope="module")
def biased_checkpoint(tmp_path_factory):
    """A checkpoint that has a small encoder that predicts a nearby wall in every image."""
    models = load_checkpoint(SHIPPED_CHECKPOINT)
    path = tmp_path_factory.mktemp("weights") / "poor.safetensors"
    with torch.no_grad():
        models.small.decoder.hazards.bias += 7
    save_checkpoint(models, path)
    return path


def get_findings_text(metrics, level):
    return " ".join(finding["text"] for finding in metrics["verdict"]["findings"] if finding["level"] == level)


def test_replay_reproduces_live_map_and_commands(live_run, report):
    episode, records = live_run
    directory, metrics = report
    assert (
        metrics["frames"] == metrics["frames_used"] == sum(record.message_type == messages.IMAGE for record in records)
    )
    assert metrics["commands"]["frames"] > 0.9 * metrics["frames"]
    assert metrics["commands"]["agreeing"] > 0.99
    replayed_map = episode.navigator.load_map(directory / "memory.safetensors")
    live_map = episode.navigator.neural_map
    points = np.stack(np.meshgrid(np.arange(-1, 4, 0.05), np.arange(-1, 3, 0.05)), -1) + 0.025
    errors = replayed_map.grid.occupancy.get_values(points).astype(int) - live_map.grid.occupancy.get_values(points)
    assert (np.abs(errors) < 30).mean() > 0.99
    assert len(replayed_map.keyframes) == len(live_map.keyframes)


def test_clean_bag_gets_good_level_and_escaped_report(report):
    directory, metrics = report
    assert metrics["verdict"]["level"] == "good"
    assert metrics["scan"]["median_range_error"] < 0.05
    assert len(list(csv.DictReader((directory / "frames.csv").read_text().splitlines()))) == metrics["frames"]
    page = (directory / "report.html").read_text("utf-8")
    assert "&lt;b&gt;drive" in page
    assert "<b>drive" not in page
    assert "http" not in page.split('id="frame-data"')[0]


def test_ros1_bag_gives_identical_output_files(live_run, report, tmp_path):
    run_replay(write_ros1(live_run[1], tmp_path / "bag"), tmp_path)
    for name in ("metrics.json", "frames.csv"):
        assert (tmp_path / name).read_bytes() == (report[0] / name).read_bytes()


def test_saved_map_supports_relocalization_and_is_not_overwritten(bag, report, capsys):
    episode = make_episode(make_furnished_rooms(), Pose(3.6, 2.4, 2))
    episode.navigator.start_relocalization(episode.navigator.load_map(report[0] / "memory.safetensors"))
    episode.navigator.locate()
    episode.run(120)
    episode.navigator.return_home()
    assert episode.run_and_score(START).success
    assert main(["replay", str(bag), "--out", str(report[0]), "--save-memory"]) == 2
    assert "memory.safetensors exists" in capsys.readouterr().err


def test_replay_against_a_memory_starts_lost_and_ends_on_the_mapped_track(bag, live_run, report, tmp_path, capsys):
    memory = report[0] / "memory.safetensors"
    contents = memory.read_bytes()
    metrics = run_replay(bag, tmp_path, "--memory", str(memory), "--start", "8", "--duration", "20")
    mapping, restart = (
        np.genfromtxt(directory / "frames.csv", delimiter=",", names=True) for directory in (report[0], tmp_path)
    )
    assert metrics["interval"] == [8, 28]
    assert restart["time"][[0, -1]] == pytest.approx([8, 28], abs=0.11)
    assert restart["stamp"][0] == pytest.approx(live_run[1][0].time / 1e9 + 8, abs=0.11)
    assert restart["lost"][[0, -1]].tolist() == [1, 0]
    assert np.isnan(restart["map_x"][0])
    (expected,) = mapping[mapping["stamp"] == restart["stamp"][-1]]
    assert [restart[-1][name] - expected[name] for name in ("map_x", "map_y")] == pytest.approx([0, 0], abs=0.15)
    assert memory.read_bytes() == contents
    for option, value, cause in (("--start", "999", "past the end"), ("--memory", "absent", "absent")):
        assert main(["replay", str(bag), "--out", str(tmp_path), option, value]) == 2
        assert cause in capsys.readouterr().err


def test_biased_checkpoint_gets_bad_level_without_scans_or_goals(live_run, biased_checkpoint, tmp_path):
    records = [
        compress_image(record, "jpg")
        for record in live_run[1][:800]
        if record.message_type in (messages.IMAGE, messages.ODOMETRY)
    ]
    metrics = run_replay(write_ros2_bag(records, tmp_path / "bag"), tmp_path, "--compare", str(biased_checkpoint))
    assert (metrics["verdict"]["level"], metrics["compared"]["verdict"]["level"]) == ("careful", "bad")
    assert "no scan" in get_findings_text(metrics, "careful")
    assert metrics["driven_floor"]["blocked_in_frame"] < 0.1 < metrics["compared"]["driven_floor"]["blocked_in_frame"]
    assert metrics["commands"]["angular_difference"] < metrics["compared"]["commands"]["angular_difference"]
    assert (tmp_path / "report.html").read_text("utf-8").count('<svg class="map"') == 2


def test_input_faults_are_reported_with_cause(live_run, tmp_path):
    records = []
    start = live_run[1][0].time
    for record in live_run[1][:500]:
        second = (record.time - start) // 10**9
        if record.message_type == messages.IMAGE and second != 2:
            records.append(
                replace_stamp(
                    rewrite_record(record, encoding="<odd>") if second == 4 else record, record.time + 5 * 10**9
                )
            )
        elif record.message_type == messages.ODOMETRY:
            (pose := record.deserialize().pose).pose.position.x += 9 * (second >= 7)
            records.append(rewrite_record(record, pose=pose))
    metrics = run_replay(write_ros2_bag(records, tmp_path / "bag"), tmp_path)
    assert "by +5.00 s" in get_findings_text(metrics, "bad")
    assert metrics["odometry_jumps"] == [7.0]
    assert [entry["count"] for entry in metrics["unreadable"]] == [10]
    stops = {stop["cause"][:16]: stop["seconds"] for stop in metrics["stops"] if stop["bad_input"]}
    assert stops == pytest.approx({"images are stale": 0.7, "the image encodi": 1.0}, abs=0.11)
    assert "<odd>" not in (tmp_path / "report.html").read_text("utf-8")


def test_oversized_jpeg_is_skipped_and_second_replay_replaces_report(live_run, tmp_path):
    records = [compress_image(record, "jpg") for record in live_run[1][:50]]
    index = [index for index, record in enumerate(records) if record.message_type == messages.COMPRESSED_IMAGE][4]
    records[index] = rewrite_record(records[index], data=np.frombuffer(encode_with_false_size("jpeg", 40000), np.uint8))
    bag = write_ros2_bag(records, tmp_path / "bag")
    compared = run_replay(bag, tmp_path, "--compare", str(SHIPPED_CHECKPOINT))
    metrics = run_replay(bag, tmp_path)
    assert not (tmp_path / "frames_compared.csv").exists()
    assert [entry["count"] for entry in metrics["unreadable"] if "outside the limits" in entry["cause"]] == [1]
    assert compared["unreadable"] == metrics["unreadable"]
    assert metrics["frames"] - metrics["frames_used"] == metrics["skipped_frames"] == 1


@pytest.mark.parametrize("command", [["replay"], ["calibrate"], ["train", "--from-bag"]])
def test_unsupported_image_encoding_exits_with_cause(command, live_run, tmp_path, capsys):
    records = [
        rewrite_record(record, encoding="odd") if record.message_type == messages.IMAGE else record
        for record in live_run[1][:50]
    ]
    assert main([*command, str(write_ros2_bag(records, tmp_path / "bag")), "--out", str(tmp_path / "out")]) == 2
    assert "the image encoding 'odd'" in capsys.readouterr().err


def test_real_camera_frame_replays_with_real_odometry_and_scans(data, tmp_path):
    with open_bag(data / "bags/odometry_clock_offset.bag") as base, open_bag(data / "bags/pi_camera.bag") as camera:
        base_records = list(base.iterate_records())
        insert_index = [index for index, record in enumerate(base_records) if record.topic == "/odom"][300]
        camera_records = [topic.first_record._replace(time=base_records[insert_index].time) for topic in camera.topics]
    metrics = run_replay(
        write_ros1([*base_records[:insert_index], *camera_records, *base_records[insert_index:]], tmp_path / "bag"),
        tmp_path,
    )
    assert (metrics["frames_used"], metrics["camera_calibrated"], metrics["unreadable"]) == (1, True, [])
    assert metrics["metres"] == pytest.approx(10.5, abs=0.1)
    assert abs(metrics["sensors"]["odom"]["ahead_of_bag"]) / 86400 == pytest.approx(8, abs=1)


def test_scan_of_wall_gives_depth_in_every_column(rng):
    for camera_pose in (Pose(0, 0, yaw) for yaw in rng.uniform(-0.5, 0.5, 10)):
        angles = np.radians(np.arange(-80, 80))
        wall = np.column_stack([np.ones(160), 1.2 * np.tan(angles)])  # seen from 0.2 m behind the camera
        depths, has_return = reference_labels.compute_scan_depths(
            ScanEvent(0.0, wall, np.ones(160, bool)), camera_pose, 0.1
        )
        endpoints = camera_pose.to_parent(np.column_stack([depths, -depths * reference_labels._TANGENTS]))
        assert has_return.all()
        assert endpoints[:, 0] == pytest.approx(1, abs=0.03)
    assert np.isnan(
        reference_labels.compute_scan_depths(ScanEvent(0.0, wall, np.ones(160, bool)), camera_pose, 2.0)[0]
    ).all()


def test_calibrate_recovers_3_degree_and_3_cm_mount_error(robot, rng, tmp_path, capsys):
    episode = make_episode(make_furnished_rooms())
    mount = replace(robot.camera, height=0.133, pitch_degrees=3.0)
    episode.simulator.camera = SimulatedCamera(mount, rng)
    episode.navigator = Navigator(create_stages(episode.navigator.config, mount))
    records = record_episodes(episode, FAR_SIDE, START, FAR_SIDE)
    output_path = tmp_path / "robot.yaml"
    assert main(["calibrate", str(write_ros2_bag(records[:300], tmp_path / "short")), "--out", str(output_path)]) == 2
    assert "too little motion" in capsys.readouterr().err
    assert main(["calibrate", str(write_ros2_bag(records, tmp_path / "bag")), "--out", str(output_path)]) == 0
    profile = load_profile(str(output_path))
    assert profile.camera.height == pytest.approx(0.133, abs=0.01)
    assert profile.camera.pitch_degrees == pytest.approx(3, abs=0.5)
    assert replace(profile, camera=robot.camera) == robot


def test_finetune_improves_biased_checkpoint_and_keeps_accurate_one(
    bag, biased_checkpoint, backbone, library, tmp_path, monkeypatch
):
    monkeypatch.setattr(bag_dataset, "_SPACING_M", 0.2)
    monkeypatch.setattr(bag_dataset, "_SPACING_RAD", 1.0)
    monkeypatch.setattr(finetune, "_MIN_VIEW_COUNT", 20)
    monkeypatch.setattr(finetune, "_GAP_VIEW_COUNT", 2)
    monkeypatch.setattr(shards, "PLANS_PER_SHARD", 1)
    monkeypatch.setattr(finetune, "_STEPS_PER_PLAN", 100)

    def run_finetune(*options):
        options = (*options, "--backbone", backbone)
        assert main(["train", "--from-bag", str(bag), "--out", str(tmp_path), "--workers", "1", *options]) == 0
        return json.loads((tmp_path / "result.json").read_text())

    result = run_finetune("--steps", "1")
    assert result["before"]["missed"] < 0.05  # by the scan
    assert "not clearly better" in result["not_kept_because"]
    assert not (tmp_path / "navigator.safetensors").exists()
    monkeypatch.setattr(finetune, "_LEARNING_RATE", 0.02)  # compensates for the small step count
    monkeypatch.setattr(finetune, "_MAX_MISS_RATE_INCREASE", 1.0)  # the biased checkpoint has no false negatives
    result = run_finetune("--steps", "25", "--scan", "none", "--checkpoint", str(biased_checkpoint))
    assert result["after"]["unlike_large"] < 0.7 * result["before"]["unlike_large"]
    assert load_checkpoint(tmp_path / "navigator.safetensors")
    assert main(["train", "--from-bag", str(bag), "--out", str(tmp_path)]) == 2


def test_replay_without_a_scan_judges_small_by_large(live_run, biased_checkpoint, backbone, tmp_path):
    metrics = run_replay(
        write_ros2_bag(live_run[1][:600], tmp_path / "bag"),
        tmp_path,
        "--scan",
        "none",
        "--encoder",
        "small",
        "--backbone",
        backbone,
        "--compare",
        str(biased_checkpoint),
    )
    assert metrics["large_encoder"]["false"] < 0.1 < metrics["compared"]["large_encoder"]["false"]
    assert "were not seen by the large encoder" in get_findings_text(metrics["compared"], "careful")
    assert "With no scan" not in get_findings_text(metrics, "careful")


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        ({}, ""),
        ({"false": 0.29}, "not clearly"),
        ({"missed": 0.08}, "held-out"),
        ({"missed_in_simulation": 0.06}, "simulated"),
    ],
)
def test_checkpoint_with_more_false_negatives_is_rejected(after, cause):
    before = {"missed": 0.05, "false": 0.3, "driven_floor_blocked": 0.2, "missed_in_simulation": 0.04}
    reason = finetune.get_rejection_reason(before, before | {"false": 0.05} | after)
    assert (bool(reason), cause in reason) == (bool(cause), True)


def test_report_keeps_public_columns_and_levels(report):
    directory, metrics = report
    expected = (
        "time,x,y,yaw,state,reason,linear,angular,route_in_view,route_blocked_in_frame,route_blocked_on_map,"
        "missed_columns,false_columns,places,recorded_linear,recorded_angular,stamp,lost,map_x,map_y,map_yaw"
    )
    assert (directory / "frames.csv").read_text().splitlines()[0] == expected
    assert metrics["verdict"]["level"] == "good"
