"""`tune`: search among the training people, then test the winner on others and register it."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from thinslice.cluster import executor
from thinslice.config.reading import as_changes
from thinslice.config.sweep import load_sweep
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.reading import read_corpus
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.registry.access import check_access
from thinslice.registry.publishing import open_registry
from thinslice.registry.sweeps import log_sweep
from thinslice.reports.methods import command_line
from thinslice.reports.results import Tuned
from thinslice.reports.standings import standings
from thinslice.runs import planning
from thinslice.runs.sweeps import SweepRuns, distinct_features
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home
from thinslice.workflows.models import locate_model
from thinslice.workflows.training import finish, training_sets


def tune(
    corpus: TableSource,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    name: str | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Tuned:
    """Run a sweep and register its winner.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        config: A shipped sweep, or a YAML file.
        set: Values of the sweep or its recipe to change, such as `{"trials": 20}`.
        name: Of the registered model. By default the corpus's.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    sweep, place, clips = load_sweep(os.fspath(config), set), Home.at(home), read_corpus(corpus, **table)
    planning.check_trainable(clips, *sweep.sample_recipes())
    sweep = sweep.for_modalities(planning.modalities_for(clips, *sweep.sample_recipes()))
    name, recipes = planning.model_name(name, clips), distinct_features(sweep)
    check_access(place, name)
    starts = {
        key: planning.starting_weights(own, lambda model: locate_model(model, place)[0]) for key, own in recipes.items()
    }
    with erasing_again(place), limited_to(sweep.sample_recipes()[0].resources.device):
        datasets = training_sets(clips, list(recipes.values()), place)
        runs = SweepRuns(sweep, place, dict(zip(recipes, datasets, strict=True)), starts)
        found = standings(runs, executor.search(runs))
        command = command_line("tune", corpus, {"config": config, "set": as_changes(set), **table})
        result = finish(runs.tested(found.trials), name, command, found)
    with open_registry(place, "The winner is registered: run the same command again to log its trials.") as registry:
        log_sweep(registry, runs.key, name, sweep, found.trials, found.winner, result["run_id"])
    runs.delete_checkpoints(found.trials)
    trials, systems = found.table.to_dict("records"), found.systems.to_dict("records")
    return Tuned(**result, winner=found.winner.point, trials=trials, systems=systems)
