"""Validates YAML and JSON values against standard dataclasses with pydantic, and reports an error in one line."""

from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

from memory_nav.core.errors import UserError

_INTERNAL_FIELDS = ("stages",)  # NavigatorConfig.stages is set only in code
_MESSAGE_BY_ERROR_TYPE = {
    "value_error": "{error}",
    "dataclass_type": "expected 'key: value' lines",
    "float_type": "expected a number, found {input!r}",
    "float_parsing": "expected a number, found {input!r}",
    "finite_number": "expected a finite number, found {input}",
    "int_type": "expected int, found {input!r}",
    "bool_type": "expected bool, found {input!r}",
    "string_type": "expected str, found {input!r}",
    "tuple_type": "expected a list, found {input!r}",
    "too_long": "expected a list of {max_length}, found {input!r}",
    "missing": "expected a longer list, found {input!r}",
}


def validate_config(config_type: Any, value: Any, source: str) -> Any:
    """`value` as a `config_type`. Raises UserError for the first error, with `source` and the path of keys."""
    try:
        return _make_validator(config_type).validate_python(value)
    except ValidationError as error:
        details = error.errors()[0]
        keys = [key for key in details["loc"] if isinstance(key, str)]
        if details["type"] == "missing" and isinstance(details["loc"][-1], str):
            message = f"the key '{keys.pop()}' is missing"
        else:
            message = _MESSAGE_BY_ERROR_TYPE.get(details["type"], "{msg}").format(**details, **details.get("ctx", {}))
        raise UserError(": ".join([source, *keys, message])) from error


@cache
def _make_validator(config_type: Any) -> SchemaValidator:
    return SchemaValidator(_restrict_schema(TypeAdapter(config_type).core_schema))


def _restrict_schema(schema: Any) -> Any:
    """Sets the strictness by type: lax mode reads true as 1.0, and strict mode rejects a dict for a dataclass."""
    if isinstance(schema, list):
        return [_restrict_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _restrict_schema(item) for key, item in schema.items()}
    add_hook = core_schema.no_info_before_validator_function
    match schema.get("type"):
        case "int" | "str":
            return schema | {"strict": True}
        case "bool":
            return add_hook(_convert_zero_or_one, schema | {"strict": True})
        case "float":  # lax, as YAML 1.1 reads 1e-3 as text
            return add_hook(_reject_bool, schema | {"allow_inf_nan": False})
        case "dataclass-args":
            known_keys = [field["name"] for field in schema["fields"] if field["name"] not in _INTERNAL_FIELDS]
            return add_hook(partial(_reject_unknown_keys, known_keys), schema)
    return schema


def _convert_zero_or_one(value: Any) -> Any:
    return bool(int(value)) if value in (0, 1, "0", "1") else value


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, found {value}")
    return value


def _reject_unknown_keys(known_keys: list[str], value: Any) -> Any:
    if isinstance(value, dict) and (unknown_keys := [key for key in value if key not in known_keys]):
        raise ValueError(f"unknown key '{unknown_keys[0]}' (known keys: {', '.join(known_keys)})")
    return value
