"""What the user says about a table. Every command that reads one takes the same options."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np

from thinslice.config.reading import nearest
from thinslice.corpus.cell_text import cell_text, parts, plain
from thinslice.corpus.grids import TableSource
from thinslice.errors import InputError

Scale = tuple[float, float]
Names = str | Sequence[Any]  # a list, or one text with commas


class TableOptions(TypedDict, total=False):
    """How to read a table. docs/ratings.md has an example of each."""

    columns: str | Mapping[str, str]
    """Which column is which, as in `{"file": "Clip", "rater": "Judge"}`. An empty title says that there is none."""
    traits: Names
    """Label columns beyond the Big Five, `hexaco_*` and `interview`."""
    scale: Scale | None
    """The lowest and highest label or answer. By default 0 and 1, or the questionnaire's own."""
    missing: Names
    """The codes for no answer, such as -99."""
    order: Names | Sequence[Names]
    """The words of a scale from the lowest to the highest, or several such lists."""
    questionnaire: Names
    """The keys that turn answers into labels: shipped ones, such as bfi10, or YAML files."""
    items: Names
    """The columns of the items in the key's order, each by its title or in a range such as `Q2-Q11`."""
    reversed: Literal["raw", "recoded"] | None
    """Whether reverse-keyed items are as answered, or reversed already. By default the answers must show it."""
    time_unit: Literal["s", "ms"] | None
    """Of times that are plain numbers. By default seconds, unless their title says otherwise."""
    outcomes: Names
    """The codes of a comparison, from the first clip's win to the second's."""
    people: TableSource | None
    """A second table with a row for each person: their groups, age and self-reports."""
    without_raters: Names
    """Raters to leave out."""
    keep_offsets: bool
    """Do not correct labels for raters who are harsher or milder than others."""


@dataclass(frozen=True)
class Codebook:
    """The `TableOptions`, checked and in one form."""

    columns: dict[str, str] = field(default_factory=dict)  # by plain role
    traits: tuple[str, ...] = ()
    scale: Scale | None = None
    missing: tuple[str, ...] = ()
    order: tuple[tuple[str, ...], ...] = ()
    questionnaire: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    reversed: str | None = None
    time_unit: str | None = None
    outcomes: tuple[str, ...] = ()
    people: TableSource | None = None
    without_raters: tuple[str, ...] = ()
    keep_offsets: bool = False

    @classmethod
    def of(cls, **options: Unpack[TableOptions]) -> Self:
        if unknown := sorted(options.keys() - cls.__dataclass_fields__):
            raise TypeError(f"There is no argument '{unknown[0]}'. {nearest(unknown[0], cls.__dataclass_fields__)}")
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"traits", "missing", "questionnaire", "items", "outcomes", "without_raters"}:
            given[name] = _names(given[name])
        for name, read in (("columns", _roles), ("scale", _scale), ("order", _orders)):
            given |= {name: read(given[name])} if name in given else {}
        return cls(**given)

    def __post_init__(self) -> None:
        if self.reversed not in (None, "raw", "recoded"):
            raise InputError(f"`reversed` must be raw or recoded, not '{self.reversed}'.")
        if self.time_unit not in (None, "s", "ms"):
            raise InputError(f"`time_unit` must be s or ms, not '{self.time_unit}'.")
        for words in (*self.order, *filter(None, [self.outcomes])):
            if len(set(map(comparable, words))) < max(2, len(words)):
                raise InputError(f"--order and --outcomes need two or more different words, not '{','.join(words)}'.")

    @cached_property
    def _missing(self) -> set[str]:
        return set(map(comparable, self.missing))

    def answer(self, cell: str) -> str:
        """The `cell`, or nothing if it holds a code for no answer."""
        is_missing = self.missing and not self._missing.isdisjoint(map(comparable, filter(None, (cell, *parts(cell)))))
        return "" if is_missing else cell


def comparable(cell: str) -> str:
    """A word or a code, whatever its case, spacing or trailing zeros."""
    if re.fullmatch(r"[-\N{MINUS SIGN}+]?\d+([.,]\d+)?", cell):
        return str(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
    return plain(cell) or cell


def _names(given: Any) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else np.atleast_1d(np.array(given, object))
    return tuple(filter(None, map(cell_text, names)))


def _orders(given: Any) -> tuple[tuple[str, ...], ...]:
    is_one = isinstance(given, str) or all(np.isscalar(word) and "," not in str(word) for word in given)
    return tuple(map(_names, [given] if is_one else given)) if len(given) else ()


def _roles(given: str | Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {plain(role): cell_text(title) for role, title in given.items()}
    pairs = [pair.partition("=") for pair in re.split(r",(?=\s*\w+\s*=)", given)]  # a title may hold commas
    if wrong := [role for role, equals, _ in pairs if not equals]:
        raise InputError(f"'{wrong[0]}' is not ROLE=TITLE, as in --columns file=Clip,rater=Judge.")
    return _roles({role: title for role, _, title in pairs})


def _scale(given: Any) -> Scale:
    if np.shape(given) != (2,):
        raise InputError(f"The scale must be a pair, such as (1, 5), not {given!r}.")
    if not -math.inf < given[0] < given[1] < math.inf:
        raise InputError(f"The scale must rise from LOW to HIGH, not run from {given[0]:g} to {given[1]:g}.")
    return float(given[0]), float(given[1])
