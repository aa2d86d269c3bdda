"""`compare`: a Markdown page from the result files of `learn`, with the published figures beside them."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from memory_nav.core.assets import ASSETS_DIRECTORY
from memory_nav.core.config_loader import read_yaml
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.output_paths import check_output_path, read_header
from memory_nav.memory.networks.registry import NETWORK_TYPES

Result = dict[str, Any]
_ALGORITHM_LABELS = {"dqn": "DQN", "actor_critic": "actor-critic", "dagger": "DAgger (imitation)"}
_SIGNATURE = "`python -m memory_nav compare` made this page"  # identifies a page that may be overwritten
_INTRODUCTION = f"""# Results of the memory networks

{_SIGNATURE} from the runs' `result.json` files. To repeat a row, run its command after
`python -m memory_nav`, with `--seed` for each seed.

- A trial's column gives the success rate: with its 95% interval for one seed, or the mean and then each seed's rate.
- A wiped trial resets the network's state after every step.
- Steps (environment steps in training) and Time (training time) are means per run.
- Paper is the published figure for the paper's own task and training budget, taken from secondary summaries.
"""


def _escape_markdown(text: Any) -> str:
    return " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;").replace("[", "\\[").replace("`", "'")


def _format_success(trials: list[Result]) -> str:
    if len(trials) == 1:
        low, high = trials[0]["interval"]
        return f"{trials[0]['success']:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    per_seed = ", ".join(f"{100 * trial['success']:.1f}" for trial in trials)
    return f"{fmean(trial['success'] for trial in trials):.1%} ({per_seed})"


def _format_network(result: Result) -> str:
    network = result["run"]["network"]
    hop_count = network["hops"]
    return f"memn2n, {hop_count} hop{'s' * (hop_count > 1)}" if network["kind"] == "memn2n" else network["kind"]


def _format_algorithm(result: Result) -> str:
    return _ALGORITHM_LABELS.get(name := result["run"]["rule"]["name"], name)


def _format_heading(result: Result, trial: Result) -> str:
    return f"{trial['title']}, {trial['episodes']:,} episodes{' of validation' * (result['split'] == 'validation')}"


def _format_row(results: list[Result], headings: list[str], published: dict[str, str]) -> list[str]:
    first = results[0]
    trials = defaultdict(list)
    for result in results:
        for trial in result["trials"]:
            trials[_format_heading(result, trial)].append(trial)
    process_note = f" on {first['processes']} processes" * (first["processes"] > 1)
    cells = [
        _format_network(first),
        _format_algorithm(first),
        *(_format_success(trials[heading]) if heading in trials else "" for heading in headings),
        *([published.get(_format_network(first), "")] if published else []),
        f"{fmean(result['steps'] for result in results):,.0f}",
        f"{fmean(result['seconds'] for result in results):.0f} s{process_note}",
        ", ".join(str(result["run"]["seed"]) for result in results),
    ]
    return [*map(_escape_markdown, cells), f"`{_escape_markdown(first['command'])}`"]


def _format_attention(results: list[Result]) -> str:
    trials = [result["trials"][0] for result in results if result["trials"] and "cue_share" in result["trials"][0]]
    if not trials:
        return ""
    attention, area = (fmean(trial[key] for trial in trials) for key in ("attention_on_cue", "cue_share"))
    label = _escape_markdown(f"{_format_network(results[0])}, by {_format_algorithm(results[0])}")
    return (
        f"- {label}: {attention:.0%} of the attention is on the cue when it is first seen, "
        f"which is {attention / area:.1f} times its {area:.0%} of the image."
    )


def _format_section(experiment: str, results: list[Result], paper: dict[str, Any]) -> str:
    network_types = list(NETWORK_TYPES)
    groups = defaultdict(list)
    for result in sorted(results, key=lambda row: (network_types.index(row["run"]["network"]["kind"]), row["command"])):
        # Only runs that differ in nothing but their seed are averaged.
        groups[json.dumps([result["run"] | {"seed": 0}, result["processes"]])].append(result)
    rows = [sorted(group, key=lambda result: result["run"]["seed"]) for group in groups.values()]
    headings = list(dict.fromkeys(_format_heading(result, trial) for result in results for trial in result["trials"]))
    published = paper.get("figures", {})
    header = ["Network", "Rule", *headings, *(["Paper"] if published else []), "Steps", "Time", "Seeds", "Command"]
    body = [_format_row(row, headings, published) for row in rows]
    table = [list(map(_escape_markdown, header)), ["---"] * len(header), *body]
    parts = [
        f"## {_escape_markdown(paper.get('title', experiment))}",
        paper.get("reference", ""),
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        "\n".join(filter(None, map(_format_attention, rows))),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_results_page(runs_directory: Path, output_path: Path) -> None:
    """Writes a section for each experiment that has a result.json anywhere under `runs_directory`."""
    check_output_path(output_path, lambda existing: _SIGNATURE.encode() in read_header(existing)[:100])
    papers = read_yaml(ASSETS_DIRECTORY / "papers.yaml")
    experiments = defaultdict(list)
    try:
        for path in sorted(runs_directory.rglob("result.json")):
            result = json.loads(path.read_bytes())
            experiments[result["study"]].append(result)
        names = [name for name in dict.fromkeys([*papers, *experiments]) if name in experiments]
        sections = [_format_section(name, experiments[name], papers.get(name, {})) for name in names]
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{runs_directory} holds a result.json that learn did not write: {error!r}") from error
    if not sections:
        raise UserError(f"{runs_directory} holds no result.json; a run of learn writes one when it ends")
    with atomic_write(output_path) as temp_path:
        temp_path.write_text("\n".join([_INTRODUCTION, *sections]), encoding="utf-8")
