"""The report's probe for a model without a linear part: ridge regression on the default recipe's features."""

import dataclasses
from collections.abc import Callable, Sequence

from thinslice.config.recipe import Recipe, load_recipe
from thinslice.config.schema import dump
from thinslice.errors import InputError
from thinslice.features.extractor import Extractor
from thinslice.runs.planning import extractors_for, make_run
from thinslice.runs.run import Run
from thinslice.store.dataset import Dataset, read_indexes


def probe_recipe(own: Recipe, modalities: Sequence[str]) -> Recipe:
    """For a model of the recipe `own` that reads these `modalities`."""
    return load_recipe("joint", dump(own.features) | dump(own.resources) | {"modalities": modalities, "epochs": 0})


def probe_run(run: Run, prepare: Callable[[dict[str, Extractor]], Dataset]) -> Run | None:
    """On the same splits, if the features are stored or the recipe asks to `prepare` them."""
    recipe, asked = probe_recipe(run.recipe, run.spec.modalities), run.recipe.features.probe
    try:
        extractors = extractors_for(run.data.corpus, recipe, run.home, download=asked)
    except InputError:
        if asked:
            raise
        return None
    indexes = read_indexes(run.home, extractors.values())
    rows = ((name, key) for location in run.data.locations for name, (key, _) in location.items() if name in extractors)
    if not asked and not all(key in indexes[extractors[name]] for name, key in rows):
        return None
    probe = make_run(prepare(extractors), recipe, run.home)
    return dataclasses.replace(probe, splits=run.splits) if probe.data.ids == run.data.ids else None
