"""Prints the summary of a suite."""

from collections import Counter
from pathlib import Path

from memory_nav.core.file_io import write_json
from memory_nav.evaluation.metrics import Report

# The label of each boolean that only some suites put in their rows.
OPTIONAL_RATES = {
    "other_refused": "images of other buildings rejected",
    "sure": "relocalized",
    "sure_and_wrong": "relocalized at a wrong pose",
    "tour_contact": "contact during the tour",
    "door_shut": "door closed on the shortest path",
    "crossed": "pedestrian crossed",
    "opened_door_used": "used a reopened door on the shortest path",
}


def _format_metric(summary: Report, label: str, key: str, number_format: str = ".1%") -> str:
    low, high = summary[f"{key}_interval"]
    return f"{label} {summary[key]:{number_format}} ({low:{number_format}} to {high:{number_format}})"


def _format_summary(summary: Report) -> str:
    columns = (("success", "success"), ("contact", "contact_rate"), ("SPL", "spl", ".2f"))
    return f"{summary['count']} episodes: {', '.join(_format_metric(summary, *column) for column in columns)}"


def write_report(report: Report, path: Path | None) -> None:
    """Prints the summary, and writes the whole report as JSON if `path` is given."""
    print(_format_summary(report))
    for outcome, count in Counter(row["outcome"] for row in report["episodes"]).most_common():
        print(f"  {count:4} {outcome}")
    print(_format_metric(report, "contact over the whole episode", "episode_contact_rate"))
    if "wiped" in report:
        print("memory wiped,", _format_summary(report["wiped"]))
    if "back" in report:
        print(f"mapped {report['mapped']:.1%} on average; back to the start by name,", _format_summary(report["back"]))
    if "map_accuracy" in report:
        print("map: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**report["map_accuracy"]))
    for key, label in OPTIONAL_RATES.items():
        if key in report:
            print(_format_metric(report, label, key))
    if "crash_registered" in report:
        print("deliberate collision:", "detected" if report["crash_registered"] else "NOT DETECTED")
    write_json(report, path)
