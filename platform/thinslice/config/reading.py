"""Read YAML files and `--set` values, and lay one set of values over another."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from thinslice import files
from thinslice.errors import InputError

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a number, which YAML 1.1 does not, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def parse_yaml(content: str | bytes, source: str) -> Any:
    try:
        return yaml.load(content, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def parse_value(key: str, text: str) -> Any:
    """A value as typed after `--set key=`. Nothing at all is empty text."""
    return parse_yaml(text, f"The value of '{key}'") if text.strip() else ""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid word nearest to a wrong one, or all of them."""
    valid = sorted(valid)
    close = difflib.get_close_matches(word.lower(), valid, 1, 0.5)
    return f"Did you mean '{close[0]}'?" if close else f"The choices are: {', '.join(valid)}."


def read_config(name: str, kind: str, folder: str = "") -> dict[str, Any]:
    """Read the shipped file of this name from a `folder` of `configs/`, or else the user's file."""
    shipped = {path.stem: str(path) for path in (SHIPPED / folder).glob("*.yaml")}
    place = shipped.get(name) or files.absolute(name)
    if not files.is_file(place):
        raise InputError(f"'{name}' is neither a file nor a shipped {kind}. {nearest(name, shipped)}")
    values = parse_yaml(files.read(place), name)
    if not isinstance(values, dict):
        raise InputError(f"{name} must hold a {kind}: lines of `key: value`.")
    return values


def as_changes(changes: object) -> Mapping[str, Any]:
    if not isinstance(changes, Mapping | None):
        raise InputError(f"`set` must hold keys and values, such as {{'epochs': 30}}, not {changes!r}.")
    return changes or {}


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over nested values. A key with dots, such as `audio.layers`, reaches inside."""
    merged = dict(base)
    for path, value in changes.items():
        key, _, rest = str(path).partition(".")
        change = {rest: value} if rest else value
        if isinstance(change, Mapping):
            change = merge(merged[key] if isinstance(merged.get(key), Mapping) else {}, change)
        merged[key] = change
    return merged
