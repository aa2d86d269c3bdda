"""Runs a command, and stores its JSON output with what is needed to reproduce it.

python -m memory_nav.evaluation.result_files docs/results/NAME.json MODULE [ARGUMENT ...]
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from memory_nav.core.assets import ASSETS_DIRECTORY
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.file_io import open_temp_directory, write_json
from memory_nav.core.output_paths import check_json_output_path


def compute_weight_checksums() -> dict[str, str]:
    """The SHA-256 of each shipped weights file, by its name."""
    paths = sorted(ASSETS_DIRECTORY.glob("*.safetensors"))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def describe_hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{model[1] if model else os.uname().machine}, {os.cpu_count()} cores"]
    parts += [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    return ", ".join([*parts, torch.backends.cpu.get_cpu_capability(), f"torch {torch.__version__}"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a module that takes --json, and its arguments")
    options = parser.parse_args()
    check_json_output_path(options.output_path, "command", "weights", "output")
    with open_temp_directory() as directory:
        path = directory / "output.json"
        if status := subprocess.call([sys.executable, "-m", *options.command, "--json", str(path)]):
            return status
        output = json.loads(path.read_text())
    command = shlex.join(["python", "-m", *options.command])
    result = {"command": command, "hardware": describe_hardware(), "weights": compute_weight_checksums()}
    write_json({**result, "output": output}, options.output_path)
    return 0


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
