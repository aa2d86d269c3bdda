"""Simulated episodes as bag records, and a writer for each bag format."""

import math
import shutil
import struct
import zlib

import cv2
import numpy as np
import zstandard
from rosbags import rosbag1

from memory_nav.bags import messages
from memory_nav.bags.messages import Record, get_type_store
from memory_nav.bags.writer import make_message, make_pose_fields, make_record, write_ros2_bag


def record_episodes(episode, *goals):
    """Navigates to each goal, and returns the records that a bag recorder would have written."""
    simulator = episode.simulator
    navigator = episode.navigator
    receive_image = simulator.receive_image
    step = navigator.step
    intrinsics = simulator.camera.intrinsics
    size = {"width": intrinsics.width, "height": intrinsics.height}
    records = []

    def record_sensors():
        stamp, rgb = image = receive_image()
        ranges = simulator.base.scan_ranges(navigator.robot.lidar.pose, 360)
        pose_fields = make_pose_fields(simulator.base.odometry)
        image_fields = {"encoding": "rgb8", "step": 3 * intrinsics.width, "data": rgb}
        records.extend(
            [
                make_record("/odom", messages.ODOMETRY, stamp, pose={"pose": pose_fields}),
                make_record("/camera/camera_info", messages.CAMERA_INFO, stamp, **size, k=intrinsics.matrix),
                make_record("/scan", messages.SCAN, stamp, ranges=ranges, range_max=8, angle_increment=math.tau / 360),
                make_record("/camera/image_raw", messages.IMAGE, stamp, **size, **image_fields),
            ]
        )
        return image

    def record_command(now):
        result = step(now)
        twist = {"linear": {"x": result.command.linear}, "angular": {"z": result.command.angular}}
        records.append(make_record("/cmd_vel", messages.TWIST, now + 0.01, **twist))
        return result

    simulator.receive_image = record_sensors
    navigator.step = record_command
    for goal in goals:
        episode.step()
        fields = make_pose_fields(simulator.to_odom_frame(goal)) | {"orientation": {}}
        records.append(make_record("/goal_pose", messages.POSE, simulator.time - 0.001, pose=fields))
        assert episode.go_to(goal).success
    return records


def rewrite_record(record, **fields):
    message = record.deserialize()
    for name, value in fields.items():
        setattr(message, name, value)
    return record._replace(data=bytes(get_type_store().serialize_cdr(message, record.message_type)))


def replace_stamp(record, stamp_ns):
    sec, nanosec = divmod(stamp_ns, 10**9)
    header = {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": record.deserialize().header.frame_id}
    return rewrite_record(record, header=make_message("std_msgs/msg/Header", header))


def encode_with_false_size(codec, side):
    data = bytearray(cv2.imencode(f".{codec}", np.zeros((48, 64, 3), np.uint8))[1].tobytes())
    if codec == "jpeg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


def compress_image(record, codec):
    if record.message_type != messages.IMAGE:
        return record
    image = record.deserialize()
    encoded = cv2.imencode(f".{codec}", image.data.reshape(image.height, image.width, 3)[..., ::-1])[1].ravel()
    message = get_type_store().types[messages.COMPRESSED_IMAGE](image.header, codec, encoded)
    data = get_type_store().serialize_cdr(message, messages.COMPRESSED_IMAGE)
    return Record(f"{record.topic}/compressed", messages.COMPRESSED_IMAGE, "cdr", record.time, bytes(data))


def write_ros1(records, path, compression=None):
    bag = rosbag1.Writer(path := path.with_suffix(".bag"))
    connections = {}
    if compression:
        bag.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with bag:
        for topic, message_type, encoding, time, data in records:
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message_type, typestore=get_type_store(is_ros1=True))
            ros1_data = data if encoding == "ros1" else get_type_store().cdr_to_ros1(data, message_type)
            bag.write(connections[topic], time, ros1_data)
    return path


def get_storage_file(directory):
    (file,) = (path for path in directory.iterdir() if path.name != "metadata.yaml")
    return file


def _write_split_bag(records, path, storage):
    """Twelve files, whose names do not sort in time order, with the first one's metadata."""
    path.mkdir()
    for index in reversed(range(12)):
        part = records[index * len(records) // 12 : (index + 1) * len(records) // 12]
        directory = write_ros2_bag(part, path.with_name(f"{path.name}_{index}"), storage)
        shutil.copytree(directory, path, dirs_exist_ok=True)
    return path


def _remove_metadata(directory):
    (directory / "metadata.yaml").unlink()
    return directory


def _compress_file(path):
    (output_path := path.with_name(f"{path.name}.zstd")).write_bytes(zstandard.compress(path.read_bytes(), 1))
    return output_path


BAG_WRITERS = {
    "mcap": write_ros2_bag,
    "db3": lambda records, path: write_ros2_bag(records, path, "db3"),
    "ros1": write_ros1,
    "ros1 lz4": lambda records, path: write_ros1(records, path, "LZ4"),
    "mcap file": lambda records, path: get_storage_file(write_ros2_bag(records, path)),
    "db3 file in a # directory": lambda records, path: get_storage_file(
        write_ros2_bag(records, path.parent / "db3", "db3").rename(path)
    ),
    "split mcap": lambda records, path: _write_split_bag(records, path, "mcap"),
    "split db3": lambda records, path: _write_split_bag(records, path, "db3"),
    "zstd chunks": lambda records, path: write_ros2_bag(records, path, "mcap", "STORAGE"),
    "zstd db3": lambda records, path: write_ros2_bag(records, path, "db3", "FILE"),
    "zstd mcap file": lambda records, path: _compress_file(get_storage_file(write_ros2_bag(records, path))),
    "zstd messages": lambda records, path: _remove_metadata(write_ros2_bag(records, path, "db3", "MESSAGE")),
}
