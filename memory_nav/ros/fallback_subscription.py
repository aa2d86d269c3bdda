"""A subscription that also subscribes to a second topic while the first has no publisher."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription


class Source(NamedTuple):
    message_type: type
    topic: str  # fully resolved, since graph queries do not remap
    callback: Callable[[Any], None]


class FallbackSubscription:
    """A Discovery Server reports only topics on which a client has an endpoint, so it subscribes before it counts."""

    def __init__(self, node: Node, primary: Source, fallback: Source | None, qos: QoSProfile) -> None:
        self._node = node
        self._fallback = fallback
        self._qos = qos
        self._primary_topic = primary.topic
        self._primary_subscription = node.create_subscription(*primary, qos)
        self._fallback_subscription: Subscription | None = None

    @property
    def is_using_fallback(self) -> bool:
        subscription = self._fallback_subscription
        return subscription is not None and self._node.count_publishers(subscription.topic_name) > 0

    def match_publishers(self) -> None:
        if self._node.count_publishers(self._primary_topic):
            self._destroy_fallback()
        elif self._fallback and not self._fallback_subscription:
            self._fallback_subscription = self._node.create_subscription(*self._fallback, self._qos)

    def close(self) -> None:
        self._destroy_fallback()
        self._node.destroy_subscription(self._primary_subscription)

    def _destroy_fallback(self) -> None:
        if self._fallback_subscription:
            self._node.destroy_subscription(self._fallback_subscription)
            self._fallback_subscription = None
