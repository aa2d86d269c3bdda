"""Matches each photo of a sequence against earlier ones, by place recognition and by a color histogram.

python -m memory_nav.harness.real_photos DIRECTORY
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from memory_nav.core.camera import Intrinsics
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import read_photo_file
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.localization.image_goal import CANDIDATE_COUNT
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_stages

_FIRST_QUERY_INDEX = 40
_MIN_INDEX_GAP = 10
_METHODS = ("the key, then the comparison", "the key alone", "a color histogram")


def _compute_histogram(rgb: np.ndarray) -> np.ndarray:
    return np.sqrt(cv2.calcHist([rgb], [0, 1, 2], None, [8] * 3, [0, 256] * 3).ravel() / rgb[..., 0].size)


@torch.inference_mode()
def score_top_matches(photos: list[np.ndarray], is_same_place: np.ndarray) -> np.ndarray:
    """Whether each method's top match is correct, (methods, queries). `is_same_place` is (photos, photos)."""
    stages = create_stages(NavigatorConfig())
    matcher = stages.slam.place_matcher
    neural_map = stages.slam.active_map
    fov = stages.robot.camera.fov_degrees
    frames = [CameraFrame(0.0, rgb, Intrinsics.from_fov(rgb.shape[1], rgb.shape[0], fov)) for rgb in photos]
    observations = [stages.perception.encode_frame(frame, Pose(index)) for index, frame in enumerate(frames)]
    histograms = np.array([_compute_histogram(rgb) for rgb in photos])
    is_correct = []
    for query in range(_FIRST_QUERY_INDEX, len(photos)):
        for observation in observations[len(neural_map.keyframes) : query - _MIN_INDEX_GAP + 1]:
            stages.slam.update(observation)
        matches = matcher.find_matches(neural_map, matcher.make_query(observations[query]), CANDIDATE_COUNT)
        histogram_row = (histograms[: len(neural_map.keyframes)] @ histograms[query]).argmax()
        is_correct.append(is_same_place[query, [matches.rows[matches.logits.argmax()], matches.rows[0], histogram_row]])
    return np.reshape(is_correct, (-1, len(_METHODS))).T


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds 1.jpg, 2.jpg and so on, and the table samples_GT.bmp")
    directory = parser.parse_args().directory
    is_same_place = read_photo_file(directory / "samples_GT.bmp")[..., 0] == 255
    photos = [read_photo_file(directory / f"{index + 1}.jpg") for index in range(len(is_same_place))]
    for method, is_correct in zip(_METHODS, score_top_matches(photos, is_same_place), strict=True):
        print(f"{np.count_nonzero(is_correct)} of {len(is_correct)} by {method}")
    return 0


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
