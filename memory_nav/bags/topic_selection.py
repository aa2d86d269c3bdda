"""Selects the bag topic for each input role."""

from contextlib import suppress
from posixpath import commonpath

from memory_nav.bags import messages
from memory_nav.bags.reader import Bag, Topic
from memory_nav.core.errors import UserError
from memory_nav.core.image_decoding import is_depth_format
from memory_nav.core.robot_profile import Topics

_TYPES_BY_ROLE = {
    "image": (messages.IMAGE, messages.COMPRESSED_IMAGE),
    "camera_info": (messages.CAMERA_INFO,),
    "odom": (messages.ODOMETRY,),
    "scan": (messages.SCAN,),
    "cmd_vel": (messages.TWIST, messages.TWIST_STAMPED),
    "goal": (messages.POSE,),
}
_REQUIRED_ROLES = {"image": "camera images", "odom": "odometry"}


def assign_roles(bag: Bag, selected_topics: dict[str, str], profile_topics: Topics) -> dict[str, Topic]:
    """`selected_topics`: the names that the user gave, by role, where "none" excludes the role."""
    candidates = {role: _find_candidates(bag, role, selected_topics.get(role)) for role in _TYPES_BY_ROLE}
    if missing := [description for role, description in _REQUIRED_ROLES.items() if not candidates[role]]:
        raise UserError(f"{bag.path} has no {' and no '.join(missing)}. {bag.describe_contents()}")
    assigned: dict[str, Topic] = {}
    for role, topics in candidates.items():
        if topics:
            profile_name = getattr(profile_topics, role, "goal_pose")
            assigned[role] = _select_topic(role, topics, profile_name, assigned.get("image"))
    return assigned


def _find_candidates(bag: Bag, role: str, name: str | None) -> list[Topic]:
    topics = [topic for topic in bag.topics if topic.message_type in _TYPES_BY_ROLE[role]]
    if name is None:
        return [topic for topic in topics if _is_candidate(role, topic)]
    matches = [topic for topic in topics if topic.name == "/" + name.strip("/")]
    if not matches and (name != "none" or role in _REQUIRED_ROLES):
        raise UserError(f"{bag.path} has no {' or '.join(_TYPES_BY_ROLE[role])} on {name}. {bag.describe_contents()}")
    return matches


def _is_candidate(role: str, topic: Topic) -> bool:
    if role == "goal":
        return "goal" in topic.name  # other PoseStamped topics carry the robot's pose
    if role == "camera_info":
        return "/depth/" not in topic.name
    if role == "image":
        is_depth = is_depth_format(_read_image_format(topic)) or (_is_mono16(topic) and "depth" in topic.name)
        return not is_depth and not topic.name.endswith("/debug_image")
    return True


def _read_image_format(topic: Topic) -> str:
    """Empty if the topic's first message is damaged."""
    with suppress(ValueError):
        image = topic.first_record.deserialize()
        return image.encoding if topic.message_type == messages.IMAGE else image.format
    return ""


def _is_mono16(topic: Topic) -> bool:
    return "mono16" in _read_image_format(topic)


def _get_base_name(topic: Topic) -> str:
    return topic.name.removesuffix("/compressed")


def _select_topic(role: str, topics: list[Topic], profile_name: str, image_topic: Topic | None) -> Topic:
    def rank_topic(topic: Topic) -> tuple[bool, bool, int]:
        """In descending priority."""
        return (
            role != "camera_info" and _get_base_name(topic).endswith("/" + profile_name.lstrip("/")),
            role == "image" and not _is_mono16(topic),  # some drivers publish depth or infrared as mono16
            len(commonpath([topic.name, image_topic.name])) if image_topic else 0,
        )

    best_rank = max(map(rank_topic, topics))
    topics = [topic for topic in topics if rank_topic(topic) == best_rank]
    if len(set(map(_get_base_name, topics))) > 1:
        names = " or ".join(topic.name for topic in topics)
        raise UserError(f"more than one topic matches: give --{role.replace('_', '-')} {names}")
    # Of one camera's two transports, prefer the raw one, unless it was throttled.
    return max(topics, key=lambda topic: topic.count * (1.1 if topic.message_type == messages.IMAGE else 1))
