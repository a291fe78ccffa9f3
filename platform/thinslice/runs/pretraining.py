"""The run that trains one of the joint model's encoders on its own task."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from thinslice.config.reading import as_changes
from thinslice.config.recipe import MODALITIES, Recipe, load_recipe
from thinslice.corpus.clips import Corpus, Trait
from thinslice.corpus.splits import Split, plan_splits
from thinslice.errors import InputError
from thinslice.learners.neural import Neural
from thinslice.runs.planning import encoder_settings, narrowed, resolve_spec
from thinslice.runs.run import Run
from thinslice.store.dataset import Dataset
from thinslice.store.home import Home

CLASS_COLUMNS = ("class", "expression", "label")


def pretraining_recipe(config: str, changes: Mapping[str, Any] | None, modality: str) -> Recipe:
    if modality not in MODALITIES:
        raise InputError(f"The modality must be audio, face or text, not '{modality}'.")
    fixed = {"modalities": [modality], "heads": [], "folds": 0, "refit": False, "ridge": False}
    fixed |= {modality: {"frozen": False, "kind": "still" if modality == "face" else ""}}
    recipe = load_recipe(config, {**as_changes(changes), **fixed})
    if (
        recipe.architecture.model != "joint"
        or recipe.extractors
        or (modality != "face" and recipe.inputs[modality].encoder)
    ):
        raise InputError(
            "Pretraining is for the joint model's own encoders, as in --config paper-joint. "
            "Hub encoders come pretrained."
        )
    return recipe


def with_classes(corpus: Corpus) -> Corpus:
    """With the number of each still's class as its one label."""
    values = next((values for column, values in corpus.groups.items() if column.casefold() in CLASS_COLUMNS), None)
    if values is None:
        raise InputError(
            "Pretraining on faces needs a table of stills with a `class` column of 2 to 30 values, such as expressions."
        )
    classes = sorted(set(values) - {""})
    labels = np.array([[classes.index(value) if value else np.nan] for value in values])
    return dataclasses.replace(
        corpus, traits=[Trait("class", "class")], labels=labels, ratings=[{"": row} for row in labels]
    )


def pretraining_run(data: Dataset, recipe: Recipe, home: Home) -> Run:
    """No figure of an encoder is reported on a test, so the people of the test choose the epoch."""
    data = narrowed(data, recipe)
    (split,), classes = plan_splits(data.corpus, 0), int(data.corpus.labels.max(initial=-1)) + 1
    spec = resolve_spec(data, recipe, partial(Neural.for_pretraining, classes=classes))
    split = Split(split.name, np.union1d(split.train, split.validation), split.test, split.test[:0])
    return Run(dataclasses.replace(spec, traits=()), data, [split], recipe, home)


def needed_changes(run: Run) -> dict[str, object]:
    """The values that `paper-joint` must take on to start from this run's encoder."""
    own, usual = (
        encoder_settings(recipe, run.spec.modalities[0]) for recipe in (run.recipe, load_recipe("paper-joint"))
    )
    return {key: value for key, value in own.items() if value != usual[key]}
