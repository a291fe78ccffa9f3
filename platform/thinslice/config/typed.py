"""YAML to dataclasses, with errors that name the key."""

import dataclasses
import difflib
import re
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from thinslice import files
from thinslice.errors import InputError

T = TypeVar("T")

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


def read_config(name: str, kind: str, shelf: str = "") -> dict[str, Any]:
    """Read the shipped file of this name from a shelf of `configs/`, or else the user's file."""
    shipped = {path.stem: str(path) for path in (SHIPPED / shelf).glob("*.yaml")}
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


def build(kind: type[T], values: Any, path: str = "") -> T:
    """Make a dataclass of plain values, checking each against its annotation."""
    if not isinstance(values, Mapping):
        raise InputError(f"'{path.rstrip('.')}' must hold keys and values, not {values!r}.")
    hints = get_type_hints(kind)
    for key in values:
        if key not in hints:
            raise InputError(f"Unknown key '{path}{key}'. {nearest(str(key), hints)}")
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"The key '{path}{field.name}' is missing.")
    return kind(**{key: _convert(hints[key], value, f"{path}{key}") for key, value in values.items()})


def _convert(hint: Any, value: Any, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, f"{path}.")
    if origin in (Union, types.UnionType):
        if value is None and type(None) in arguments:
            return None
        for option in (option for option in arguments if option is not type(None)):
            try:
                return _convert(option, value, path)
            except InputError:
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is tuple:
        items = [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        return tuple(_convert(arguments[0], item, path) for item in items)
    elif origin is dict:
        if isinstance(value, Mapping):
            return {str(key): _convert(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    elif type(value) is hint:
        return value
    elif hint in (int, float) and isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?([eE]-?\d+)?", value):
        return _convert(hint, float(value), path)  # a number in quotation marks
    elif (hint, type(value)) == (float, int) or ((hint, type(value)) == (int, float) and value.is_integer()):
        return hint(value)
    raise InputError(f"'{path}' must be {_describe(hint)}, not {value!r}.")


def _describe(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (Union, types.UnionType):
        return " or ".join(_describe(option) for option in arguments if option is not type(None))
    if origin is tuple:
        return f"a list of {_describe(arguments[0])}"
    return {int: "a whole number", float: "a number", bool: "true or false", str: "text"}.get(hint, "keys and values")
