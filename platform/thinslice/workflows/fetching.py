"""`fetch`: fill the hub's cache, for machines that share it and have no internet."""

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from thinslice import files
from thinslice.config.recipe import load_recipe
from thinslice.config.sweep import load_sweep
from thinslice.errors import InputError
from thinslice.features.catalog import fetch_models
from thinslice.files import Place
from thinslice.models import sources
from thinslice.runs.probe import probe_recipe
from thinslice.store.home import Home
from thinslice.workflows.models import load


class Fetched(TypedDict):
    models: dict[str, str]  # each one's folder, by its name


def fetch(
    *,
    config: Place | None = None,
    sweep: Place | None = None,
    model: Place | None = None,
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
) -> Fetched:
    """Fetch the pretrained models that a recipe, a sweep or a trained model needs. By default, the default recipe's.

    Args:
        config: A shipped recipe, or a YAML file.
        sweep: A shipped sweep, or a YAML file.
        model: `NAME` (its champion), `NAME@alias`, `NAME/3`, an MLflow URI, or the folder of a bundle.
        set: Values of the recipe or the sweep to change, as for `train` and `tune`.
        home: It may have chosen a face detector. By default THINSLICE_HOME, or the user's data folder.
    """
    recipes = load_sweep(os.fspath(sweep), set).sample_recipes() if sweep else []
    if config or not (sweep or model):
        recipes.append(load_recipe(os.fspath(config or "joint"), set))
    if set and not recipes:
        raise InputError("`set` changes a recipe or a sweep, not a trained model.")
    recipes += [probe_recipe(own, own.data.modalities) for own in recipes if own.features.probe]
    # An existing pin is honoured but none is written, or a hub outage would pin the fallback detector.
    pin = Home.at(home).detector_pin
    needed = [source for recipe in recipes for source in fetch_models(recipe, pin if files.exists(pin) else "")]
    needed += load(model, home=home).spec.sources.values() if model else ()
    return Fetched(models={source.name: sources.folder(source) for source in needed})
