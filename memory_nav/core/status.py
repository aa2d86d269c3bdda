"""The navigation state, and the reason for it."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class State(Enum):
    IDLE = "idle"
    DRIVING = "driving"
    LOOKING = "looking"
    RECOVERING = "recovering"
    STOPPED = "stopped"  # has a goal, and waits for the reason to clear
    ARRIVED = "arrived"
    FAILED = "failed"

    @property
    def has_goal(self) -> bool:
        return self not in (State.IDLE, State.ARRIVED, State.FAILED)


class ReasonCode(Enum):
    """The reasons that callers handle separately."""

    OTHER = auto()
    IMAGE_TIMEOUT = auto()
    ODOMETRY_TIMEOUT = auto()
    SCAN_FAULT = auto()
    TASK_COMPLETE = auto()


class Reason(str):
    """Text for the user, with a code for the program. Branch on the code, never on the text."""

    code: ReasonCode

    def __new__(cls, text: str, code: ReasonCode = ReasonCode.OTHER) -> Reason:
        reason = super().__new__(cls, text)
        reason.code = code
        return reason


class Status(NamedTuple):
    state: State = State.IDLE
    reason: str = ""

    @property
    def code(self) -> ReasonCode:
        return self.reason.code if isinstance(self.reason, Reason) else ReasonCode.OTHER

    def __str__(self) -> str:
        return f"{self.state.value}: {self.reason}" if self.reason else self.state.value
