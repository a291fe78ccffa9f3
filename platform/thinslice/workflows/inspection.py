"""`check` and `preprocess`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from thinslice.config.recipe import load_recipe
from thinslice.corpus.grids import TableSource
from thinslice.corpus.reading import Scale, read_corpus
from thinslice.corpus.unrated import unlabelled_corpus
from thinslice.features.catalog import check_options
from thinslice.files import Place
from thinslice.learners.catalog import check_learner
from thinslice.models.device import limited_to
from thinslice.reports.results import Preprocessed
from thinslice.reports.summaries import Checked, summarise
from thinslice.store.dataset import without_forgotten_names
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home


def check(
    corpus: TableSource,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> Checked:
    """Say what a corpus holds, and all that is wrong with it.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        traits: Label columns beyond the Big Five, `hexaco_*` and `interview`.
        scale: The lowest and highest label, if those are not 0 and 1.
    """
    recipe, clips = load_recipe(os.fspath(config), set), read_corpus(corpus, traits, scale)
    check_options(recipe)
    check_learner(recipe)
    return summarise(without_forgotten_names(clips, Home.at(home)), recipe.data)


def preprocess(
    corpus: TableSource,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> Preprocessed:
    """Write the feature shards that are missing.

    Args:
        corpus: A table, a DataFrame, or any folder of recordings.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        traits: Ignored, since labels play no part.
        scale: Likewise.
    """
    from thinslice.cluster.executor import prepare
    from thinslice.reports.listing import write_listing
    from thinslice.runs.planning import extractors_for

    recipe, place, clips = load_recipe(os.fspath(config), set), Home.at(home), unlabelled_corpus(corpus)
    with erasing_again(place), limited_to(recipe.resources.device):
        data = prepare(clips, extractors_for(clips, recipe, place), place, recipe.resources)
        data.say_rejects()
        return write_listing(data, place)
