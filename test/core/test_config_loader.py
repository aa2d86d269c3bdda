from dataclasses import dataclass

import pytest

from memory_nav.core.config_loader import check_ranges, load_config, parse_config
from memory_nav.core.errors import UserError
from memory_nav.navigation.config import NavigatorConfig


@dataclass(frozen=True)
class SectionConfig:
    rate: float

    def __post_init__(self):
        check_ranges(self, rate=(0, 1))


@dataclass(frozen=True)
class ExampleConfig:
    section: SectionConfig | None = None
    count: int = 1
    name: str = ""
    enabled: bool = False
    size: tuple[float, float] = (0.0, 0.0)
    sections: tuple[SectionConfig, ...] = ()


@pytest.fixture
def load_text(tmp_path):
    def load_example(text):
        (tmp_path / "example.yaml").write_text(text)
        return load_config(ExampleConfig, tmp_path / "example.yaml")

    return load_example


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("section: {rate: 1e-3}", ExampleConfig(SectionConfig(0.001))),
        ("section:", ExampleConfig()),
        ("size: [1, '2.5']", ExampleConfig(size=(1.0, 2.5))),
        ("sections: [{rate: 1}]", ExampleConfig(sections=(SectionConfig(1.0),))),
        ("enabled: 1", ExampleConfig(enabled=True)),
        ("enabled: '0'", ExampleConfig(enabled=False)),
    ],
)
def test_valid_yaml_is_converted_to_the_field_types(load_text, text, expected):
    assert repr(load_text(text)) == repr(expected)  # repr distinguishes 1, 1.0 and True


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ": expected 'key: value' lines"),
        ("section: 1", ": section: expected 'key: value' lines"),
        ("section: {rat: 1}", ": section: unknown key 'rat' (known keys: rate)"),
        ("sections: [{}]", ": sections: the key 'rate' is missing"),
        ("section: {rate: 2}", ": section: rate is 2.0, outside 0 to 1"),
        ("section: {rate: .nan}", ": section: rate: expected a finite number, found nan"),
        ("section: {rate: inf}", ": section: rate: expected a finite number, found inf"),
        ("section: {rate: true}", ": section: rate: expected a number, found True"),
        ("section: {rate: '0,5'}", ": section: rate: expected a number, found '0,5'"),
        ("section: {rate: }", ": section: rate: expected a number, found None"),
        ("count: true", ": count: expected int, found True"),
        ("count: 2.0", ": count: expected int, found 2.0"),
        ("count: '2'", ": count: expected int, found '2'"),
        ("name: 2", ": name: expected str, found 2"),
        ("enabled: 'no'", ": enabled: expected bool, found 'no'"),
        ("size: 1", ": size: expected a list, found 1"),
        ("size: [1]", ": size: expected a longer list, found [1]"),
        ("size: [1, 2, 3]", ": size: expected a list of 2, found [1, 2, 3]"),
        ("count: 1\ncount: 2", " is not valid YAML: 'count' is given twice"),
    ],
)
def test_invalid_yaml_error_names_the_file_the_key_and_the_cause(load_text, tmp_path, text, expected):
    with pytest.raises(UserError) as raised:
        load_text(text)
    assert str(raised.value) == f"{tmp_path / 'example.yaml'}{expected}"


def test_stages_field_is_neither_accepted_nor_listed_as_a_key():
    assert parse_config(NavigatorConfig, {}, "parameters") == NavigatorConfig()
    with pytest.raises(UserError) as raised:
        parse_config(NavigatorConfig, {"stages": {}}, "parameters")
    known_keys = ", ".join(NavigatorConfig().get_parameters())
    assert str(raised.value) == f"parameters: unknown key 'stages' (known keys: {known_keys})"
