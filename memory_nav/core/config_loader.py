"""Strict reading of YAML into dataclasses: a typo is an error, never a silent default."""

from pathlib import Path
from typing import Any, TypeVar

import yaml

from memory_nav.core.errors import UserError

T = TypeVar("T")
MAX_YAML_BYTES = 100_000


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"'{key}' is given twice")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise UserError(f"{path} is over {MAX_YAML_BYTES // 1000} kB, too large for a config file")
        return yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def load_config(config_type: type[T], path: Path) -> T:
    return parse_config(config_type, read_yaml(path), str(path))


def parse_config(config_type: Any, value: Any, source: str) -> Any:
    """`value` as a `config_type`. Raises UserError with one line, which starts with `source`."""
    # Launch files import this module in the system Python, which may lack pydantic 2.
    from memory_nav.core.config_validation import validate_config

    return validate_config(config_type, value, source)


def check_ranges(config: object, **ranges: tuple[float, float]) -> None:
    """Raises ValueError unless each named field is within its inclusive (low, high)."""
    for name, (low, high) in ranges.items():
        if not low <= getattr(config, name) <= high:
            raise ValueError(f"{name} is {getattr(config, name)}, outside {low} to {high}")


def check_choices(config: object, **choices: tuple[str, ...]) -> None:
    """Raises ValueError unless each named field has one of its allowed values."""
    for name, allowed in choices.items():
        if getattr(config, name) not in allowed:
            raise ValueError(f"{name} is '{getattr(config, name)}', not one of {', '.join(allowed)}")
