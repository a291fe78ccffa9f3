"""`train`: preprocess what is missing, train, evaluate and register."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from thinslice.cluster import executor
from thinslice.config.reading import as_changes
from thinslice.config.recipe import Recipe, load_recipe
from thinslice.corpus.clips import Corpus
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.reading import read_corpus
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.progress import say, stage
from thinslice.registry.access import check_access
from thinslice.reports.methods import command_line
from thinslice.reports.report import logged_metrics, run_context, write_report
from thinslice.reports.results import Trained
from thinslice.reports.standings import Standings
from thinslice.runs import planning
from thinslice.runs.bundling import store_model
from thinslice.runs.copies import with_degraded_copies
from thinslice.runs.heldout import held_out
from thinslice.runs.intervals import calibrations_of
from thinslice.runs.probe import probe_run
from thinslice.runs.run import Run
from thinslice.runs.screening import screened
from thinslice.store.dataset import Dataset
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home
from thinslice.workflows.models import locate_model


def train(
    corpus: TableSource,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    folds: int | None = None,
    name: str | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Trained:
    """Train a recipe on a corpus, test it on held-out people, and register the model.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        folds: Cross-validate first; 0 for one held-out split. By default as the recipe says.
        name: Of the registered model. By default the corpus's.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    recipe = load_recipe(os.fspath(config), {**as_changes(set), **({} if folds is None else {"folds": folds})})
    clips, place = read_corpus(corpus, **table), Home.at(home)
    planning.check_trainable(clips, recipe)
    name = planning.model_name(name, clips)
    check_access(place, name)
    command = command_line("train", corpus, {"config": config, "set": as_changes(set), "folds": folds, **table})
    starts = planning.starting_weights(recipe, lambda model: locate_model(model, place)[0])
    with erasing_again(place), limited_to(recipe.resources.device):
        return finish(planning.make_run(training_set(clips, recipe, place), recipe, place, starts), name, command)


def training_set(corpus: Corpus, recipe: Recipe, home: Home) -> Dataset:
    return training_sets(corpus, [recipe], home)[0]


def training_sets(corpus: Corpus, recipes: Sequence[Recipe], home: Home) -> list[Dataset]:
    """One for each recipe. Those that read the same person share a pass, in which each encoder runs once."""
    wanted = [planning.extractors_for(corpus, recipe, home) for recipe in recipes]
    scopes = [(recipe.features, recipe.data.modalities) for recipe in recipes]
    sets: dict[int, Dataset] = {}
    for scope in dict.fromkeys(scopes):
        members = [number for number, own in enumerate(scopes) if own == scope]
        recipe = recipes[members[0]]
        prepare = partial(executor.prepare, home=home, asked=recipe.resources)
        if len(members) == len(recipes):  # a sweep over modalities gets those that it names
            modalities = {own.modality for own in screened(corpus, wanted[0], recipe, prepare).values()}
            wanted = [{name: own for name, own in one.items() if own.modality in modalities} for one in wanted]
        names = {one: one.folder for number in members for one in wanted[number].values()}
        data = prepare(corpus, {name: one for one, name in names.items()})
        data.report_rejects(recipe.data.max_rejected)
        planning.say_doubtful_clips(data)
        data = with_degraded_copies(data, recipe.features.degraded_copies, prepare)
        sets |= {number: data.reading(wanted[number]) for number in members}
    return [sets[number] for number in range(len(recipes))]


def finish(run: Run, name: str, command: str, standings: Standings | None = None) -> Trained:
    """Carry out a run, then write its report, then its bundle, and register it last."""
    say(planning.describe(run))
    for own in {own.key: own for own in run.winners or [run]}.values():
        executor.carry_out(own)
    held, prepare = held_out(run), partial(executor.prepare, home=run.home, asked=run.recipe.resources)
    if held.probe is None and (probe := probe_run(run, partial(prepare, run.data.corpus))):
        executor.carry_out(probe, "Fitting the probe")
        its = held_out(probe)
        held.probe, held.curve, held.people_trained_on = its.probe, its.curve, its.people_trained_on
    calibrations = calibrations_of(run, held, prepare)
    with stage("Writing the report"):
        figures = write_report(run.home.report(run.key), held, run_context(run, held, name, standings, command))
        store_model(run, name, logged_metrics(figures), calibrations)
    from thinslice.registry.registering import register

    return Trained(**register(run, name), **figures)
