import pytest

from memory_nav.core.errors import UserError
from memory_nav.core.location_names import normalize_name, resolve_name


@pytest.mark.parametrize("text", ["Café Bar", " CAFÉ   bar\n", "cafe\u0301\u00a0bar"])
def test_case_whitespace_and_unicode_form_are_normalized(text):
    assert normalize_name(text) == "café bar"


@pytest.mark.parametrize(("text", "cause"), [(" ", "has 0"), ("x" * 65, "has 65"), ("a\x1b[2J", "non-printable")])
def test_invalid_name_is_rejected_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        normalize_name(text)


def test_close_match_is_suggested_and_not_selected():
    with pytest.raises(UserError, match="no place is named 'room 13'; did you mean 'room 12'"):
        resolve_name("Room 13", ["hall", "room 12"])
