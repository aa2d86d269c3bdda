"""Creates messages and ROS 2 bags without ROS, for the benchmark and the tests."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag2
from rosbags.interfaces import Nodetype

from memory_nav.bags.messages import Record, get_type_store
from memory_nav.core.geometry import Pose

EPOCH_NS = 1_700_000_000 * 10**9


def make_message(message_type: str, fields: dict[str, Any]) -> Any:
    """Omitted fields are zero or empty."""
    values: dict[str, Any] = {}
    for name, (node_type, detail) in list[Any](get_type_store().fielddefs[message_type][1]):
        if node_type == Nodetype.NAME:
            values[name] = make_message(detail, fields.get(name, {}))
        elif node_type == Nodetype.BASE:
            values[name] = fields.get(name, "" if detail[0] == "string" else 0)
        elif (item_type := detail[0])[0] == Nodetype.NAME:
            values[name] = [make_message(item_type[1], item_fields) for item_fields in fields.get(name, [])]
        else:
            values[name] = np.asarray(fields.get(name, np.zeros(detail[1])), item_type[1][0]).ravel()
    return get_type_store().types[message_type](**values)


def make_record(topic: str, message_type: str, time_s: float, frame_id: str = "odom", **fields: Any) -> Record:
    """Both the header's stamp and the recorder's time are `time_s` after EPOCH_NS."""
    time_ns = EPOCH_NS + round(time_s * 1e9)
    header = {"stamp": {"sec": time_ns // 10**9, "nanosec": time_ns % 10**9}, "frame_id": frame_id}
    data = get_type_store().serialize_cdr(make_message(message_type, {"header": header, **fields}), message_type)
    return Record(topic, message_type, "cdr", time_ns, bytes(data))


def make_pose_fields(pose: Pose) -> dict[str, Any]:
    return {"position": {"x": pose.x, "y": pose.y}, "orientation": dict(zip("wxyz", pose.quaternion, strict=True))}


def write_ros2_bag(records: Iterable[Record], path: Path, storage: str = "mcap", compression: str = "NONE") -> Path:
    """Creates the directory `path`. `storage` is mcap or db3, and `compression` names a rosbag2.CompressionMode."""
    plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
    bag = rosbag2.Writer(path, version=8, storage_plugin=plugin)
    bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    store = get_type_store()
    connections = {}
    with bag:
        for topic, message_type, _, time, data in records:
            if topic not in connections:
                definition: Any = {} if message_type in store.types else {"msgdef": "?", "rihs01": "RIHS01_0"}
                connections[topic] = bag.add_connection(topic, message_type, typestore=store, **definition)
            bag.write(connections[topic], time, data)
    return path
