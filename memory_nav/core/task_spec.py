"""The observation and action sizes of a task. The fields are keys of a policy file."""

from dataclasses import dataclass

NO_LABEL = -1


@dataclass(frozen=True)
class TaskSpec:
    view: tuple[int, ...]  # (height, width, 3) for a uint8 RGB image, or (length,) for a vector
    facts: int  # the count of auxiliary features, such as the agent's velocity
    actions: int  # the count of discrete actions

    @property
    def has_images(self) -> bool:
        return len(self.view) == 3
