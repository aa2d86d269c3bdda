"""Pins the verbs, requests, flags and values that users' scripts depend on."""

import argparse

import pytest

from memory_nav.cli.main import make_parser

ENCODER_FLAGS = "--robot --checkpoint --encoder --backbone"
NAVIGATOR_FLAGS = f"{ENCODER_FLAGS} --recogniser --fusion --driver --device"
TOPIC_FLAGS = "--image --camera-info --odom --scan --cmd-vel --goal"
FLAGS_BY_VERB = {
    "demo": f"{NAVIGATOR_FLAGS} --seed --map --world --window --short --record --out",
    "node": "--ros-args",
    "watchdog": "--ros-args",
    "ask": "--namespace",
    "eval": f"{NAVIGATOR_FLAGS} --seed --map --workers --suite --episodes --world --split --handicap --ablation"
    " --furniture --stairwell --odometry --disable --json --keep",
    "bench": f"{NAVIGATOR_FLAGS} --frames --large --json",
    "replay": f"{NAVIGATOR_FLAGS} {TOPIC_FLAGS} --out --compare --save-memory --memory --start --duration",
    "calibrate": f"{TOPIC_FLAGS} --robot --checkpoint --out",
    "train": f"{TOPIC_FLAGS} --device --workers --recipe --out --from-bag --robot --checkpoint --backbone --steps",
    "learn": "--device --network --hops --rule --seed --split --out",
    "watch": "--study --seed --out",
    "compare": "--out",
    "export": ENCODER_FLAGS,
    "perceive": f"{ENCODER_FLAGS} --device --json --out",
    "fetch": "--workers",
    "world": "--seed --map --kind --furnished --striped",
}


def get_subparsers(parser):
    (action,) = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return action.choices


def get_flags(parser):
    return {flag for action in parser._actions for flag in action.option_strings} - {"-h", "--help"}


@pytest.fixture(scope="module")
def parser_by_verb():
    return get_subparsers(make_parser())


def test_verbs_are_unchanged(parser_by_verb):
    assert set(parser_by_verb) == {*FLAGS_BY_VERB, "harness"}  # only launch files use harness


@pytest.mark.parametrize("verb", FLAGS_BY_VERB)
def test_flags_are_unchanged_and_help_formats(parser_by_verb, verb):
    assert get_flags(parser_by_verb[verb]) == set(FLAGS_BY_VERB[verb].split())
    assert parser_by_verb[verb].format_help()


def test_ask_requests_are_unchanged(parser_by_verb):
    requests = ["explore", "home", "go", "photo", "search", "locate", "name", "forget", "places", "map"]
    flags_by_request = {name: get_flags(parser) for name, parser in get_subparsers(parser_by_verb["ask"]).items()}
    assert flags_by_request == {name: {"--namespace"} for name in requests}


@pytest.mark.parametrize(
    ("verb", "option", "expected"),
    [
        ("eval", "suite", "goals revisit home explore photo resume change drift gazebo"),
        ("eval", "ablation", "none wiped no_links fixed_gates half_rows half_rows_fifo no_correction"),
        ("eval", "handicap", "none mount late"),
        ("eval", "split", "evaluation validation"),
        ("eval", "fusion", "learned log_odds"),
        ("eval", "driver", "planner learned"),
        ("train", "network", "navigator recogniser"),
        ("world", "kind", "home office maze hall"),
    ],
)
def test_choices_are_unchanged(parser_by_verb, verb, option, expected):
    (action,) = [action for action in parser_by_verb[verb]._actions if action.dest == option]
    assert set(action.choices) == set(expected.split())
