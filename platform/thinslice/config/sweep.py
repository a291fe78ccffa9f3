"""A sweep: which values of a recipe to try, how, and for how long."""

import dataclasses
import itertools
import math
import posixpath
import random
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from typing import Any, Literal

from thinslice import files
from thinslice.config.reading import as_changes, read_config
from thinslice.config.recipe import FIELDS, MODALITIES, Recipe, load_recipe, short_key
from thinslice.config.schema import Amount, Count, Positive, build, validated
from thinslice.errors import InputError

PLACEHOLDER = re.compile(r"\{(\w+)\}")
IDLE_KEYS = {
    "gram": ("audio", "face", "text", "fusion_layers", "width", "attention_heads"),
    "joint": ("network", "dense", "standardise"),
}


@validated
class Range:
    low: float
    high: float
    log: bool = False


@validated
class Sweep:
    space: dict[str, Any]
    """For each key that is searched, a list of choices, or the keys of a `Range`."""
    recipe: str = "joint"
    """A shipped recipe, or a file relative to the sweep's."""
    set: dict[str, Any] = field(default_factory=dict)
    """Fixed values. Text here may name keys of the space, as in C({filters})."""
    search: Literal["optuna", "grid", "random"] = "optuna"
    """`random` takes the grid's points in a shuffled order, after the first choice of each key."""
    folds: Count | Literal["auto"] = 0
    """Choose a winner within each of so many folds, and test it on that fold; 0 for one held-out split."""
    trials: Count = 0
    """The budget in trials; 0 for the whole grid."""
    minutes: Amount = 0.0
    """The budget in time; 0 for none."""
    table: bool = False
    """Test every system once, as the papers' tables do."""
    trials_per_gpu: Positive = 2

    def __post_init__(self) -> None:
        if not self.space:
            raise InputError("A sweep needs a `space`.")
        if self.search == "optuna" and self.table:
            raise InputError("A `table` tests every system, so it needs `search: grid`.")
        if self.search == "optuna" and not (self.trials or self.minutes):
            raise InputError("An optuna sweep needs a budget in `trials` or `minutes`.")
        if self.folds and self.search == "optuna":
            raise InputError(
                "Optuna picks its points by what earlier ones scored, so every fold's people would help to choose. "
                "With `folds`, use `search: random` or `grid`."
            )
        for key in self.space:
            if isinstance(self.dimension(key), Range) and self.search != "optuna":
                raise InputError(f"'space.{key}' is a range, but a grid needs a list of values.")
            if short_key(key) in map(short_key, self.set):
                raise InputError(f"'{key}' is both fixed in `set` and searched in `space`. Keep one.")

    @property
    def most_trials(self) -> float:
        return len(self.grid()) if self.search != "optuna" else self.trials or math.inf

    def share_of_time(self, seconds: float) -> float:
        """Of the budget: at 1, the sweep is out of time."""
        return seconds / (60 * self.minutes or math.inf)

    def dimension(self, key: str) -> Range | list[Any]:
        values = self.space[key]
        if isinstance(values, list) and values:
            return values
        if not isinstance(values, Mapping) or not {"low", "high"} & set(values):
            raise InputError(
                f"'space.{key}' must be a list of values, or a range with `low` and `high`. "
                "A key inside another is written with a dot, as in audio.layers."
            )
        span = build(Range, values, f"space.{key}.")
        if span.low >= span.high or (span.log and span.low <= 0):
            raise InputError(f"'space.{key}' must rise from `low` to `high`, and be positive if `log` is true.")
        return span

    def is_whole(self, key: str) -> bool:
        """Whether a range was written in whole numbers, and so yields them."""
        fractional = isinstance(getattr(FIELDS.get(short_key(key)), "default", None), float)
        return all(isinstance(self.space[key][end], int) for end in ("low", "high")) and not fractional

    def grid(self) -> list[dict[str, Any]]:
        """The points of a grid or a random search, in their order."""
        choices = list(self.space.values())
        sizes = [len(values) for values in choices]
        points = _shuffled(sizes) if self.search == "random" else itertools.product(*map(range, sizes))
        return [
            {key: values[n] for key, values, n in zip(self.space, choices, point, strict=True)}
            for point in itertools.islice(points, self.trials or None)
        ]

    def for_modalities(self, present: Collection[str]) -> "Sweep":
        """Without the keys of modalities that are not `present`, unless it has no others."""
        absent = {*MODALITIES} - {*present}
        space = {key: values for key, values in self.space.items() if key.partition(".")[0] not in absent}
        return dataclasses.replace(self, space=space or self.space)

    def recipe_at(self, point: Mapping[str, Any]) -> Recipe:
        texts = {key: value for key, value in self.set.items() if isinstance(value, str)}
        named = {name for text in texts.values() for name in PLACEHOLDER.findall(text)}
        if unknown := named - set(point):
            raise InputError(f"`set` names {{{min(unknown)}}}, which is not a key of the sweep's `space`.")
        filled = {key: PLACEHOLDER.sub(lambda match: str(point[match[1]]), text) for key, text in texts.items()}
        searched = {key: value for key, value in point.items() if key not in named}
        return load_recipe(self.recipe, {**self.set, **filled, **searched, "folds": self.folds})

    def sample_recipes(self) -> list[Recipe]:
        """Recipes that between them hold every choice, both ends of every range, and every set of features."""
        ends = {
            key: [values["low"], values["high"]] if isinstance(values, Mapping) else values
            for key, values in self.space.items()
        }
        first = {key: values[0] for key, values in ends.items()}
        model = self.recipe_at(first).architecture.model
        idle = [key for key in ends if short_key(key).partition(".")[0] in IDLE_KEYS[model]]
        if idle and "model" not in map(short_key, ends):
            raise InputError(f"'{idle[0]}' does nothing in the {model} model, so there is no use in searching it.")
        if self.search != "optuna":
            return [self.recipe_at(point) for point in self.grid()]
        varied = {key: [self.recipe_at({**first, key: value}) for value in values] for key, values in ends.items()}
        of_features = [key for key, recipes in varied.items() if len(set(map(features_of, recipes))) > 1]
        mixed = (
            dict(zip(of_features, values, strict=True))
            for values in itertools.product(*(ends[key] for key in of_features))
        )
        return [*itertools.chain(*varied.values()), *(self.recipe_at(first | point) for point in mixed)]


def _shuffled(sizes: list[int]) -> Iterator[tuple[int, ...]]:
    """Every point of a grid with so many choices for each key, once. The first few hold every choice between them."""
    generator, seen = random.Random(0), set[tuple[int, ...]]()
    diagonal = (tuple(n % size for size in sizes) for n in range(max(sizes)))
    for point in itertools.chain(diagonal, iter(lambda: tuple(map(generator.randrange, sizes)), None)):
        if len(seen) == math.prod(sizes):
            return
        if point not in seen:
            seen.add(point)
            yield point


def features_of(recipe: Recipe) -> str:
    """The same for recipes that read the same features and pretrained encoders."""
    inputs = {name: dataclasses.replace(own, layers=0) for name, own in recipe.inputs.items()}
    return repr((recipe.architecture.model, inputs, recipe.features))


def load_sweep(name: str, changes: Mapping[str, Any] | None = None) -> Sweep:
    """Load a sweep.

    Args:
        name: A shipped sweep, or a file.
        changes: Each goes to the sweep if that has the key, and else fixes a value of the recipe.
    """
    values = read_config(name, "sweep", "sweeps")
    if isinstance(recipe := values.get("recipe"), str) and recipe.endswith((".yaml", ".yml")):
        values["recipe"] = files.absolute(recipe, posixpath.dirname(files.absolute(name)))
    for key, value in as_changes(changes).items():
        key = short_key(key)
        if key in Sweep.__dataclass_fields__:
            values[key] = value
        elif isinstance(space := values.get("space"), dict) and key in (
            names := {short_key(own): own for own in space}
        ):
            space[names[key]] = [value]
        else:
            values["set"] = {**as_changes(values.get("set")), key: value}
    return build(Sweep, values)
