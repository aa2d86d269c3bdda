"""The published figures are those of the committed result files, and each names the weights that it measured."""

import json
import shutil
from pathlib import Path

import pytest

from memory_nav.evaluation.result_files import compute_weight_checksums
from memory_nav.evaluation.results_page import load_results, render_pages

ROOT = Path(__file__).parents[2]
RELEASED_CHECKPOINT_SHA256 = "ee4115750365438ae3a832759fd3d536c2aaf7e6fbbce50cb91342d9929c94f4"  # of 0.1.0


def test_readme_and_results_page_match_the_result_files():
    for path, expected in render_pages(ROOT).items():
        assert path.read_text() == expected, "run python -m memory_nav.evaluation.results_page"


def test_every_result_is_for_the_shipped_weights_or_is_filed_under_the_released_encoder():
    results = load_results(ROOT)
    assert results
    for name, result in results.items():
        expected = compute_weight_checksums()
        if name.startswith("rectified/"):
            expected["navigator.safetensors"] = RELEASED_CHECKPOINT_SHA256
        assert expected.items() <= result["weights"].items(), name


@pytest.mark.parametrize("change", [{"success": False}, {"tour_contact": True}])
def test_changed_episode_changes_both_pages(tmp_path, change):
    shutil.copytree(ROOT / "docs/results", tmp_path / "docs/results")
    shutil.copy(ROOT / "README.md", tmp_path)
    result = load_results(ROOT)["meshes_small"]
    episode = next(row for row in result["output"]["episodes"] if row["success"])
    episode.update(change)
    (tmp_path / "docs/results/meshes_small.json").write_text(json.dumps(result))
    for path, text in render_pages(tmp_path).items():
        assert text != (ROOT / path.relative_to(tmp_path)).read_text()
