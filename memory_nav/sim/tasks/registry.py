"""The built-in tasks by name."""

from memory_nav.sim.tasks.base import Task, TaskConfig
from memory_nav.sim.tasks.copy_task import Copy
from memory_nav.sim.tasks.corridors import IMaze, PatternMatching
from memory_nav.sim.tasks.goal_search import GoalSearch
from memory_nav.sim.tasks.gym_adapter import GymTaskAdapter
from memory_nav.sim.tasks.question_answering import OneFactQuestions, Questions

# The keys are public: they appear in YAML files, saved policies and Gymnasium IDs.
TASKS: dict[str, type[Task]] = {
    "IMaze": IMaze,
    "PatternMatching": PatternMatching,
    "GoalSearch": GoalSearch,
    "Copy": Copy,
    "Questions": Questions,
    "OneFactQuestions": OneFactQuestions,
}


def make_task(config: TaskConfig, split: str, batch_size: int) -> Task:
    return TASKS.get(config.name, GymTaskAdapter)(config, split, batch_size)
