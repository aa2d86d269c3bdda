"""Grades a replay's metrics, and explains each grade to the user."""

import math
from collections.abc import Iterator
from enum import IntEnum

from memory_nav.core.robot_profile import CameraMount
from memory_nav.replay.metrics import Metrics


class Severity(IntEnum):
    OK = 0
    WARNING = 1
    UNKNOWN = 2
    ERROR = 3


Finding = tuple[Severity, str]
# The values of "level" in metrics.json.
_LEVEL_NAMES = {Severity.OK: "good", Severity.WARNING: "careful", Severity.UNKNOWN: "unknown", Severity.ERROR: "bad"}
_HEADLINES = {
    Severity.OK: "Nothing in this recording speaks against a careful first drive.",
    Severity.WARNING: "The navigator may work here, but read the warnings before you let it drive.",
    Severity.UNKNOWN: "This recording shows too little to judge by.",
    Severity.ERROR: "Do not let the navigator drive yet: it would not work well as things are.",
}
_MIN_FRAME_COUNT = 50
# (warning, error) thresholds, as fractions.
_INPUT_FAULT_THRESHOLDS = (0.01, 0.1)
_FALSE_NEGATIVE_THRESHOLDS = (0.05, 0.15)
_FALSE_POSITIVE_THRESHOLDS = (0.1, math.inf)
_BLOCKED_PATH_THRESHOLDS = (0.01, 0.04)
_MAX_HEIGHT_ERROR_FRACTION = 0.08
_MAX_PITCH_ERROR_DEGREES = 1.5
_ADVICE = "To make the camera see better, run `calibrate` on this bag. If that is not enough, run `train --from-bag`."


def assess_metrics(metrics: Metrics, nominal_mount: CameraMount) -> Metrics:
    """The "verdict" entry of metrics.json, with the most severe finding first."""
    perception_findings = list(_check_perception(metrics))
    findings = [*_check_input(metrics), *perception_findings, *_check_sensor_setup(metrics, nominal_mount)]
    findings.sort(key=lambda finding: -finding[0])
    if any(severity in (Severity.WARNING, Severity.ERROR) for severity, _ in perception_findings):
        findings.append((Severity.WARNING, _ADVICE))
    return {
        "level": _LEVEL_NAMES[findings[0][0]],
        "headline": _HEADLINES[findings[0][0]],
        "findings": [{"level": _LEVEL_NAMES[severity], "text": text} for severity, text in findings],
    }


def _get_severity(fraction: float, thresholds: tuple[float, float]) -> Severity:
    warning, error = thresholds
    return Severity.ERROR if fraction >= error else Severity.WARNING if fraction >= warning else Severity.OK


def _check_input(metrics: Metrics) -> Iterator[Finding]:
    yield from ((Severity.WARNING, loss) for loss in metrics["losses"])
    for entry in metrics["unreadable"][:5]:
        yield Severity.WARNING, "{count} messages on {topic} could not be used: {cause}.".format(**entry)
    if not (camera := metrics["sensors"]["image"])["agrees_with_odometry"]:
        yield (
            Severity.ERROR,
            f"The camera's clock disagrees with the odometry's, by {camera['ahead_of_odometry']:+.2f} s in the median."
            " This replay made up for that, but the live node would refuse the images. Put both on one clock.",
        )
    faults = [stop for stop in metrics["stops"] if stop["bad_input"]]
    start, end = metrics["interval"]
    fraction = sum(stop["seconds"] for stop in faults) / max(end - start, 0.1)
    if severity := _get_severity(fraction, _INPUT_FAULT_THRESHOLDS):
        cause = faults[0]["cause"]
        yield severity, f"Bad input would have held the robot for {fraction:.0%} of the time, mostly: {cause}."
    if jump_times := metrics["odometry_jumps"]:
        yield Severity.WARNING, f"Odometry jumped, first at {jump_times[0]:.1f} s. Each jump ends the trip."
    if not metrics["camera_calibrated"]:
        yield Severity.WARNING, "There is no camera calibration, so the profile's field of view was assumed."


def _check_perception(metrics: Metrics) -> Iterator[Finding]:
    if metrics["driven_floor"]["frames"] < _MIN_FRAME_COUNT:
        yield Severity.UNKNOWN, "Too few frames were taken while driving forwards. Record a drive of 10 m or more."
    else:
        fraction = metrics["driven_floor"]["blocked_on_map"]
        text = f"In {fraction:.1%} of frames, the map blocked floor that was then driven over."
        yield _get_severity(fraction, _BLOCKED_PATH_THRESHOLDS), text
    references = {"the lidar": metrics["scan"] or {}, "the large encoder": metrics.get("large_encoder", {})}
    for name, errors in references.items():
        if (fraction := errors.get("missed")) is not None:
            text = f"The camera missed {fraction:.1%} of the near obstacles that {name} saw."
            yield _get_severity(fraction, _FALSE_NEGATIVE_THRESHOLDS), text
        if (fraction := errors.get("false")) is not None:
            text = f"{fraction:.1%} of the camera's near obstacles were not seen by {name}, and may be false."
            yield _get_severity(fraction, _FALSE_POSITIVE_THRESHOLDS), text


def _check_sensor_setup(metrics: Metrics, nominal_mount: CameraMount) -> Iterator[Finding]:
    comparison = metrics.get("large_encoder", {})
    if cause := comparison.get("unavailable"):
        yield Severity.WARNING, f"The encoders were not compared: {cause}."
    if metrics["scan"] is None and comparison.get("missed") is None:
        yield Severity.WARNING, "With no scan from the moving robot, nothing here shows whether obstacles were missed."
    height_error = abs(metrics["mount"]["height"] / nominal_mount.height - 1)
    pitch_error = abs(metrics["mount"]["pitch_degrees"] - nominal_mount.pitch_degrees)
    if height_error > _MAX_HEIGHT_ERROR_FRACTION or pitch_error > _MAX_PITCH_ERROR_DEGREES:
        text = "The camera does not seem to sit as the robot's profile says. Run `calibrate` on this bag."
        yield Severity.WARNING, text
