"""Generates docs/results.md and the README's figures from the files in docs/results.

python -m memory_nav.evaluation.results_page
"""

import json
import re
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from memory_nav.evaluation.metrics import compute_wilson_interval, has_episode_contact

_README_BLOCK = re.compile(r"(?<=<!-- generated results -->\n).*?(?=<!-- end of generated results -->)", re.DOTALL)


def load_results(root: Path) -> dict[str, Any]:
    """The result files of the checkout at `root`, by their path in docs/results, without the suffix."""
    directory = root / "docs/results"
    paths = sorted(directory.rglob("*.json"))
    return {str(path.relative_to(directory).with_suffix("")): json.loads(path.read_text()) for path in paths}


def render_pages(root: Path) -> dict[Path, str]:
    """The text that each generated page should have."""
    loader = jinja2.FileSystemLoader(root / "docs/results")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"rate": _format_rate, "median": statistics.median}
    environment.globals |= {"results": load_results(root), "has_contact": has_episode_contact}
    readme = (root / "README.md").read_text()
    return {
        root / "docs/results.md": environment.get_template("page.md.jinja").render(),
        root / "README.md": _README_BLOCK.sub(lambda _: environment.get_template("readme.md.jinja").render(), readme),
    }


def _format_rate(values: Iterable[Any]) -> str:
    outcomes = list(map(bool, values))
    low, high = compute_wilson_interval(sum(outcomes), len(outcomes))
    return f"{sum(outcomes)} of {len(outcomes)} ({100 * low:.0f} to {high:.0%})"


if __name__ == "__main__":
    for path, text in render_pages(Path()).items():
        path.write_text(text)
