import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bag_forms import BAG_WRITERS, compress_image, get_storage_file, replace_stamp, rewrite_record, write_ros1

from memory_nav.bags import messages
from memory_nav.bags.messages import Record
from memory_nav.bags.reader import open_bag
from memory_nav.bags.recording import GoalEvent, ImageEvent, OdometryEvent, open_recording
from memory_nav.bags.writer import EPOCH_NS, make_pose_fields, make_record, write_ros2_bag
from memory_nav.cli.main import main
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose


@pytest.fixture(scope="module")
def records():
    """Six seconds of straight motion, with random images."""
    rng = np.random.default_rng(0)
    size = {"width": 128, "height": 96, "step": 384, "encoding": "rgb8"}
    return [
        record
        for now in np.arange(60) / 10
        for record in (
            make_record("/odom", messages.ODOMETRY, now, pose={"pose": make_pose_fields(Pose(0.2 * now))}),
            make_record("/camera/image_raw", messages.IMAGE, now, **size, data=rng.integers(0, 256, 128 * 96 * 3)),
        )
    ]


def read_events(path, robot, **selected_topics):
    with open_recording(path, selected_topics, robot) as recording:
        return recording, [
            (now, (event.stamp, event.decode_frame().rgb.tobytes()) if isinstance(event, ImageEvent) else event)
            for now, event in recording.iterate_events()
        ]


def select_images(events):
    return [(now, event) for now, event in events if not isinstance(event, OdometryEvent | GoalEvent)]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("bag_format", BAG_WRITERS)
def test_each_bag_format_gives_the_same_events_and_is_not_modified(bag_format, records, robot, tmp_path):
    reference_path = write_ros2_bag(records, tmp_path / "reference")
    path = BAG_WRITERS[bag_format](records, tmp_path / bag_format)
    expected_files = read_files(tmp_path)
    recording, events = read_events(path, robot)
    assert events == read_events(reference_path, robot)[1]
    assert (recording.bag.count, recording.bag.data_loss_warnings) == (len(records), [])
    assert read_files(tmp_path) == expected_files


@pytest.mark.parametrize(
    "bag_format", ["mcap file", "db3 file in a # directory", "ros1", "ros1 lz4", "zstd chunks", "zstd mcap file"]
)
@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["truncated", "zero padded"])
def test_truncated_bag_gives_complete_messages_and_a_warning(bag_format, tail, records, robot, tmp_path):
    path = BAG_WRITERS[bag_format](records, tmp_path / "bag")
    file = get_storage_file(path) if path.is_dir() else path
    expected_images = select_images(read_events(path, robot)[1])
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)] + tail)
    recording, events = read_events(path, robot)
    images = select_images(events)
    assert (28 if tail and bag_format == "zstd chunks" else 36) <= len(images) <= 43  # zeros corrupt a compressed chunk
    assert images[:-1] == expected_images[: len(images) - 1]
    assert f"is cut short. Its {recording.bag.count} whole messages were used" in recording.bag.data_loss_warnings[0]


def test_corrupt_chunk_loses_only_its_own_messages(records, tmp_path):
    file = get_storage_file(write_ros2_bag(records, tmp_path / "bag", compression="STORAGE"))
    file.write_bytes(
        file.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"rot!", 2).replace(b"rot!", b"\x28\xb5\x2f\xfd", 1)
    )
    with open_bag(file) as bag:
        assert 0.4 * len(records) < bag.count < len(records)
        assert list(bag.iterate_records())[-1] == records[-1]
        assert "is damaged" in bag.data_loss_warnings[0]


@pytest.mark.parametrize("write_bag", [write_ros1, BAG_WRITERS["mcap file"], BAG_WRITERS["db3 file in a # directory"]])
def test_random_corruption_gives_events_or_user_error(write_bag, records, robot, rng, tmp_path):
    file = write_bag(records[:8], tmp_path / "bag")
    handled_count = 0
    original = np.frombuffer(file.read_bytes(), np.uint8)
    for _ in range(40):
        damaged = original[: rng.integers(len(original)) if rng.random() < 0.3 else None].copy()
        damaged[(len(damaged) * rng.random(20) ** 4).astype(int)] = rng.integers(0, 256, 20)
        file.write_bytes(damaged.tobytes())
        try:
            with open_recording(file, {}, robot) as recording:
                handled_count += bool(list(recording.iterate_events()))
        except UserError:
            handled_count += 1
    assert handled_count == 40


def test_messages_in_write_ahead_log_are_read(records, tmp_path):
    file = get_storage_file(write_ros2_bag(records, tmp_path / "bag", "db3"))
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT id + 999, topic_id, timestamp + 1, data FROM messages LIMIT 7")
        database.commit()
        shutil.copytree(file.parent, tmp_path / "killed")
    expected_files = read_files(tmp_path / "killed")
    with open_bag(tmp_path / "killed") as bag:
        assert bag.count == len(records) + 7
    assert read_files(tmp_path / "killed") == expected_files


def test_missing_storage_file_is_named_in_warning(records, tmp_path):
    get_storage_file(directory := write_ros2_bag(records, tmp_path / "bag")).rename(tmp_path / "gone")
    shutil.move(get_storage_file(write_ros2_bag(records[:10], tmp_path / "bag_1")), directory)
    with open_bag(directory) as bag:
        assert "110 more than were found. It lists bag.mcap" in bag.data_loss_warnings[0]


def duplicate_topic(records, topic, new_topic, convert=lambda record: record):
    result = []
    for record in records:
        result.append(record)
        if record.topic == topic:
            result.append(convert(record)._replace(topic=new_topic))
    return result


def test_topics_are_selected_by_type_among_unrelated_topics(records, robot, tmp_path):
    records = duplicate_topic(
        records, "/camera/image_raw", "/camera/depth", lambda record: rewrite_record(record, encoding="16UC1")
    )
    records = duplicate_topic(
        records, "/camera/image_raw", "/camera/image_raw/compressed", lambda record: compress_image(record, "jpg")
    )
    records = duplicate_topic(records, "/odom", "/odometry/filtered")
    records = [record._replace(topic="/r1" + record.topic.replace("camera", "oakd")) for record in records]
    records += [records[0]._replace(topic="/r2/odom"), Record("/odd", "acme/msg/Odd", "cdr", records[-1].time, b"?")]
    recording, _ = read_events(write_ros2_bag(records, tmp_path / "bag"), robot)
    assert {role: topic.name for role, topic in recording.topics_by_role.items()} == {
        "image": "/r1/oakd/image_raw",
        "odom": "/r1/odom",
    }
    assert "1 /odd (acme/msg/Odd)" in recording.bag.describe_contents()


def test_mono16_topic_is_selected_only_if_not_depth_and_no_other_matches(records, robot, tmp_path):
    def convert_to_mono16(record):
        return rewrite_record(record, encoding="mono16")

    records = [record._replace(topic=record.topic.replace("image_raw", "color")) for record in records[:20]]
    records = duplicate_topic(records, "/camera/color", "/camera/depth", convert_to_mono16)
    records = duplicate_topic(records, "/camera/color", "/camera/gray", convert_to_mono16)
    for expected in ("/camera/color", "/camera/gray"):
        with open_recording(write_ros2_bag(records, tmp_path / Path(expected).name), {}, robot) as recording:
            assert recording.topics_by_role["image"].name == expected
            images = [event for _, event in recording.iterate_events("reading") if isinstance(event, ImageEvent)]
            assert images[0].decode_frame().rgb.shape == (96, 128, 3)
        records = [record for record in records if record.topic != expected]


def test_two_matching_cameras_require_the_image_option(records, robot, tmp_path):
    records = [record._replace(topic=record.topic.replace("camera", "left")) for record in records]
    path = write_ros2_bag(duplicate_topic(records, "/left/image_raw", "/right/image_raw"), tmp_path / "bag")
    with pytest.raises(UserError, match="give --image /left/image_raw or /right/image_raw"):
        read_events(path, robot)
    assert read_events(path, robot, image="right/image_raw")[0].topics_by_role["image"].name == "/right/image_raw"


@pytest.mark.parametrize(
    ("message_types", "clock", "is_synchronized"),
    [
        ([messages.ODOMETRY], lambda time: time - 8 * 86400 * 10**9, False),
        ([messages.IMAGE], lambda time: 0, False),
        ([messages.ODOMETRY, messages.IMAGE], lambda time: time - EPOCH_NS, True),
        ([messages.ODOMETRY, messages.IMAGE], lambda time: time - 3600 * 10**9 * (time > EPOCH_NS + 3 * 10**9), True),
    ],
    ids=["days apart", "unstamped", "both offset", "stepped back"],
)
def test_sensor_with_clock_offset_is_shifted_onto_the_timeline(
    message_types, clock, is_synchronized, records, robot, tmp_path
):
    shifted = [
        replace_stamp(record, clock(record.time)) if record.message_type in message_types else record
        for record in records
    ]
    recording, events = read_events(write_ros2_bag(shifted, tmp_path / "shifted"), robot)
    assert events == read_events(write_ros2_bag(records, tmp_path / "bag"), robot)[1]
    assert recording.clocks["image"].is_synchronized == is_synchronized


def test_slow_simulation_is_replayed_on_the_clock_topic(records, robot, tmp_path):
    clock_records = [
        make_record("/clock", messages.CLOCK, 0, clock=vars(record.deserialize().header.stamp))._replace(
            time=record.time
        )
        for record in records
    ]
    slow_records = [
        record._replace(time=5 * (record.time - EPOCH_NS))
        for pair in zip(clock_records, records, strict=True)
        for record in pair
    ]
    recording, _ = read_events(write_ros2_bag(slow_records, tmp_path / "bag"), robot)
    assert (recording.duration, recording.clocks["image"].is_steady) == (pytest.approx(5.9), True)


def test_map_frame_goal_is_transformed_by_tf_or_counted_as_unreadable(records, robot, tmp_path):
    transform = {"header": {"frame_id": "map"}, "child_frame_id": "odom"}
    transform["transform"] = {"translation": {"x": 5}, "rotation": {"w": 1}}
    goals = [make_record("/goal_pose", messages.POSE, t, "map", pose=make_pose_fields(Pose(7, 1))) for t in (6, 8)]
    tf = make_record("/tf", messages.TRANSFORMS, 7, transforms=[transform])
    recording, events = read_events(write_ros1([*records, goals[0], tf, goals[1]], tmp_path / "bag"), robot)
    assert [event for _, event in events if isinstance(event, GoalEvent)] == [(Pose(2, 1), True)]
    assert ["frame 'map'" in cause for _, cause in recording.unreadable_counts.elements()] == [True]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("empty_db3", 0),
        ("no_metadata_db3", 3177),
        ("odometry_clock_offset.bag", 3700),
        ("pi_camera.bag", 16),
        ("service_events_mcap", 10),
        ("split_mcap", 6074),
        ("talker_db3", 20),
        ("talker_mcap", 20),
        ("zstd_mcap", 6),
    ],
)
def test_third_party_bag_without_required_topics_is_counted_and_rejected(name, count, data, tmp_path, capsys):
    assert main(["replay", str(data / "bags" / name), "--out", str(tmp_path / "out")]) == 2
    assert f"It holds {count} messages" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
