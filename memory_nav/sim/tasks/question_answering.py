"""Question answering over a text log in which people move between rooms and carry objects."""

from collections.abc import Iterator
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from memory_nav.core.task_spec import NO_LABEL, TaskSpec
from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.sim.tasks.sequence_task import SequenceTask

PEOPLE = ("anna", "ben", "cara", "robot")
OBJECTS = ("milk", "keys", "book")
ROOMS = ("kitchen", "hall", "office", "bedroom", "garage", "garden")
WORDS = (*PEOPLE, *OBJECTS, *ROOMS, "went", "to", "the", "took", "dropped", "where", "is", "now")
_QUESTION_PROBABILITY = 0.3
_TRAINING_HARD_QUESTION_PROBABILITY = 0.7


class Line(NamedTuple):
    text: str
    answer: str = ""
    supports: tuple[int, int] | None = None  # indices of the supporting lines; a single fact is repeated


class _Move(NamedTuple):
    room: str
    line: int


@cache
def encode_bag_of_words(text: str) -> np.ndarray:
    return np.bincount([WORDS.index(word) for word in text.split()], minlength=len(WORDS))


class _WorldState:
    def __init__(self, random: Random, hard_probability: float) -> None:
        self._random = random
        self._hard_probability = hard_probability
        self._last_moves: dict[str, _Move] = {}
        self._holders: dict[str, str] = {}
        self._drop_moves: dict[str, _Move] = {}  # the move into the room where each object was dropped
        self._last_object_lines: dict[str, int] = {}

    def sample_event(self, line: int) -> Line:
        person = self._random.choice(PEOPLE)
        item = self._random.choice(OBJECTS)
        if person in self._last_moves and self._random.random() < 0.7:
            move = self._last_moves[person]
            if self._holders.get(item) == person:
                del self._holders[item]
                self._drop_moves[item] = move
                self._last_object_lines[item] = line
                return Line(f"{person} dropped the {item}")
            if item not in self._holders and self._drop_moves.get(item, move).room == move.room:
                self._holders[item] = person
                self._last_object_lines[item] = line
                return Line(f"{person} took the {item}")
        room = self._random.choice(ROOMS)
        self._last_moves[person] = _Move(room, line)
        return Line(f"{person} went to the {room}")

    def sample_person_question(self) -> Line | None:
        if not self._last_moves:
            return None
        person, (room, line) = self._random.choice(list(self._last_moves.items()))
        return Line(f"where is {person} now", room, (line, line))

    def sample_object_question(self) -> Line | None:
        if not self._last_object_lines:
            return None
        if self._hard_probability and self._random.random() < self._hard_probability:
            dropped = (item for item in self._drop_moves if item not in self._holders)
            abandoned_items = [item for item in dropped if self._drop_moves[item] not in self._last_moves.values()]
            if not abandoned_items:
                return None
            item = self._random.choice(abandoned_items)
        else:
            item = self._random.choice(list(self._last_object_lines))
        room, move_line = self._last_moves[self._holders[item]] if item in self._holders else self._drop_moves[item]
        return Line(f"where is the {item} now", room, (self._last_object_lines[item], move_line))


def generate_logs(
    random: Random, line_count: int, fact_count: int, hard_probability: float = 0.0
) -> Iterator[list[Line]]:
    """Each log contains questions of both types, and ends with one that needs `fact_count` supporting facts.

    `hard_probability`: how often an object question must be about an object whose last holder has since moved.
    """
    while True:
        state = _WorldState(random, hard_probability)
        log = []
        for line in range(line_count - 1):
            sample_question = state.sample_object_question if random.random() < 0.75 else state.sample_person_question
            question = sample_question() if random.random() < _QUESTION_PROBABILITY else None
            log.append(question or state.sample_event(line))
        if final_question := state.sample_object_question() if fact_count == 2 else state.sample_person_question():
            yield [*log, final_question]


class Questions(SequenceTask):
    """The size is the log length, a view is a bag of words, and an action is a room. Only the last answer scores."""

    spec = TaskSpec((len(WORDS),), 0, len(ROOMS))
    allowed_sizes = range(3, 501)
    supporting_fact_count = 2

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        self._supporting_ages = np.zeros((*self._answers.shape, 2), np.int64)
        self._logs: dict[int, list[Line]] = {}

    def _reset_row(self, row: int, rng: Generator) -> None:
        self._clear_row(row, size := self._sample_size(rng))
        random = Random(int(rng.integers(2**63)))
        hard_probability = _TRAINING_HARD_QUESTION_PROBABILITY * (self.split == "training")
        log = self._logs[row] = next(generate_logs(random, size, self.supporting_fact_count, hard_probability))
        self._view_sequences[row, :size] = [encode_bag_of_words(line.text) for line in log]
        self._supporting_ages[row] = NO_LABEL
        self._answer_weights[row, size - 1] = 1
        for index, (_, answer, supports) in enumerate(log):
            if supports:
                self._answers[row, index] = ROOMS.index(answer)
                self._supporting_ages[row, index] = [index - 1 - line for line in supports]

    def get_supporting_ages(self) -> np.ndarray:
        return self._supporting_ages[self.rows, self._step_indices]

    def render_view(self, row: int) -> str:
        return "" if self.is_done[row] else self._logs[row][self._step_indices[row]].text


class OneFactQuestions(Questions):
    supporting_fact_count = 1
