"""`check` and `preprocess`."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from thinslice.config.recipe import load_recipe
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.reading import read_corpus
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
    **table: Unpack[TableOptions],
) -> Checked:
    """Say what a corpus holds, and all that is wrong with it.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    recipe, clips = load_recipe(os.fspath(config), set), read_corpus(corpus, **table)
    check_options(recipe)
    check_learner(recipe)
    return summarise(without_forgotten_names(clips, Home.at(home)), recipe.data)


def preprocess(
    corpus: TableSource,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Preprocessed:
    """Write the feature shards that are missing.

    Args:
        corpus: A table, a DataFrame, or any folder of recordings.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus, as for `train`. Labels play no part.
    """
    from thinslice.cluster.executor import prepare
    from thinslice.reports.listing import write_listing
    from thinslice.runs.planning import extractors_for

    recipe, place, clips = load_recipe(os.fspath(config), set), Home.at(home), unlabelled_corpus(corpus, **table)
    with erasing_again(place), limited_to(recipe.resources.device):
        data = prepare(clips, extractors_for(clips, recipe, place), place, recipe.resources)
        data.say_rejects()
        return write_listing(data, place)
