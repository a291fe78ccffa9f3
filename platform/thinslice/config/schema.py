"""Frozen dataclasses that pydantic validates, with errors that name the key."""

import dataclasses
import pkgutil
from collections.abc import Callable, Collection
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, dataclass_transform

import pydantic
from pydantic import BeforeValidator, Field

from thinslice.config.reading import nearest
from thinslice.errors import InputError


def _no_bool(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Count = Annotated[int, Field(ge=0), BeforeValidator(_no_bool)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_no_bool)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_no_bool)]
Share = Annotated[float, Field(ge=0, lt=1)]
type Several[T] = Annotated[tuple[T, ...], BeforeValidator(_as_list)]  # a list, or text with commas


@dataclass_transform(frozen_default=True, kw_only_default=True)
def validated[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that checks its fields against their annotations."""
    config = pydantic.ConfigDict(extra="forbid", defer_build=True, ser_json_inf_nan="constants")
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)  # type: ignore[return-value]


def by_kind(package: str, names: Collection[str]) -> dict[str, Any]:
    """The classes of these `names`, such as `audio.Mfcc`, in a `package`, by their `kind` field."""
    return {cls.kind: cls for cls in (pkgutil.resolve_name(f"{package}.{name}") for name in names)}


def one_of(classes: dict[str, Any]) -> Any:
    """Annotates a field that holds any of the `classes`, which their `kind` tells apart."""
    union = Annotated[reduce(or_, classes.values()), Field(discriminator="kind")]  # type: ignore[valid-type]
    return pydantic.GetPydanticSchema(lambda _, handler: handler.generate_schema(union))


_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)


def dump(value: object) -> Any:
    """A dataclass as plain values."""
    return _adapter(type(value)).dump_python(value, mode="json")


def build[T](cls: type[T], values: Any, prefix: str = "", known: Collection[str] = ()) -> T:
    """Make a dataclass of plain values, or raise an InputError that names the first wrong key.

    Args:
        cls: The dataclass.
        values: Its fields.
        prefix: What the user writes in front of its keys, such as `audio.`.
        known: The keys to suggest for a misspelt one, besides its own fields.
    """
    try:
        return _adapter(cls).validate_python(values)
    except pydantic.ValidationError as failure:
        errors = failure.errors()
    first = errors[0]
    # The last part of a union's location is the alternative that failed.
    alternatives = [
        error for error in errors if error["input"] is first["input"] and error["loc"][:-1] == first["loc"][:-1]
    ]
    is_union = len(alternatives) > 1 and not str(first["loc"][-1]).isidentifier()
    key = prefix + ".".join(part for part in first["loc"][: -1 if is_union else None] if isinstance(part, str))
    if first["type"] == "value_error":
        raise InputError(str(first["ctx"]["error"]))
    if first["type"] == "unexpected_keyword_argument":
        fields = [own.name for own in dataclasses.fields(cls)]  # type: ignore[arg-type]
        raise InputError(f"Unknown key '{key}'. {nearest(str(first['loc'][-1]), {*fields, *known})}")
    if first["type"] == "too_short":
        raise InputError(f"'{key}' must not be empty.")
    if first["type"] == "missing":
        raise InputError(f"The key '{key}' is missing.")
    wanted = (
        error["msg"].removeprefix("Input should be ").split(", unable")[0] for error in alternatives[: 1 + is_union]
    )
    raise InputError(f"'{key}' must be {' or '.join(wanted)}, not {first['input']!r}.")
