"""Serialized messages, their type names and the type stores."""

import struct
from functools import cache
from typing import Any, NamedTuple

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
SCAN = "sensor_msgs/msg/LaserScan"
ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseStamped"
TWIST = "geometry_msgs/msg/Twist"
TWIST_STAMPED = "geometry_msgs/msg/TwistStamped"
CLOCK = "rosgraph_msgs/msg/Clock"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@cache
def get_type_store(is_ros1: bool = False) -> Typestore:
    """The standard types are built in, so a bag's own definitions are never parsed."""
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    if is_ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return store


class Record(NamedTuple):
    topic: str
    message_type: str
    encoding: str  # cdr for ROS 2, ros1, or an unsupported one
    time: int  # nanoseconds on the recorder's clock
    data: bytes

    def deserialize(self) -> Any:
        """Raises ValueError if the message is corrupt or its encoding is unsupported."""
        data = self._decompress_data()
        is_ros1 = self.encoding == "ros1"
        deserialize = get_type_store(is_ros1=True).deserialize_ros1 if is_ros1 else get_type_store().deserialize_cdr
        try:
            message: Any = deserialize(data, self.message_type)
        except (SerdeError, struct.error, AssertionError, IndexError, ValueError) as error:
            raise ValueError(f"a message is not a complete {self.message_type}") from error
        if is_ros1 and self.message_type == CAMERA_INFO:
            message.k = message.K
            message.d = message.D
        return message

    def read_stamp(self) -> int:
        """The header's stamp, or a Clock's time, in nanoseconds, without deserializing. Raises ValueError."""
        data = self._decompress_data()
        is_ros1 = self.encoding == "ros1"
        offset = 0 if is_ros1 and self.message_type == CLOCK else 4
        if len(data) < offset + 8:
            raise ValueError(f"a message is not a complete {self.message_type}")
        sec, nanosec = struct.unpack_from("<iI" if is_ros1 or data[1] else ">iI", data, offset)
        return sec * 10**9 + nanosec

    def _decompress_data(self) -> bytes:
        if self.encoding not in ("cdr", "ros1"):
            raise ValueError(f"the message encoding is '{self.encoding}', not cdr or ros1")
        # No CDR message starts with this magic number, so per-message compression is detected without metadata.yaml.
        if self.encoding == "cdr" and self.data.startswith(_ZSTD_MAGIC):
            try:
                return zstandard.ZstdDecompressor().decompressobj().decompress(self.data)
            except zstandard.ZstdError as error:
                raise ValueError("a compressed message is damaged") from error
        return self.data
