"""Benchmark tasks for memory networks. Importing this package registers each with Gymnasium, as memory_nav/NAME-v0."""

import gymnasium

for _name, _steps, _sizes in (
    ("IMaze", 50, (5, 7, 9)),
    ("PatternMatching", 50, (3,)),
    ("GoalSearch", 100, (5, 7, 9, 11, 13, 15)),
    ("Copy", 21, tuple(range(1, 11))),
    ("Questions", 24, (24,)),
    ("OneFactQuestions", 24, (24,)),
):
    gymnasium.register(
        f"memory_nav/{_name}-v0",
        f"{__name__}.gym_envs:TaskEnv",
        vector_entry_point=f"{__name__}.gym_envs:TaskVectorEnv",
        kwargs={"name": _name, "steps": _steps, "sizes": _sizes},
    )
