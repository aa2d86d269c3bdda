"""Normalization and look-up of location names."""

import difflib
import unicodedata
from collections.abc import Collection

from memory_nav.core.errors import UserError

MAX_NAME_COUNT = 1000
MAX_NAME_LENGTH = 64


def normalize_name(text: str) -> str:
    """The canonical form of a name, independent of case, whitespace and Unicode normalization form."""
    name = " ".join(unicodedata.normalize("NFC", text).lower().split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UserError(f"name must have 1 to {MAX_NAME_LENGTH} characters, but has {len(name)}")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise UserError(f"name {name!r} contains a non-printable character")
    return name


def resolve_name(text: str, known_names: Collection[str]) -> str:
    if (name := normalize_name(text)) in known_names:
        return name
    hint = "".join(f"; did you mean '{match}'?" for match in difflib.get_close_matches(name, known_names, 1))
    raise UserError(f"no place is named '{name}'{hint}")
