"""`tune`: search on validation, then test the winner once and register it."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from thinslice import files
from thinslice.config.recipe import PLACEMENT, Recipe
from thinslice.config.sweep import Sweep, load_sweep, reading_of
from thinslice.corpus.reading import Scale
from thinslice.errors import Failure, InputError
from thinslice.files import Place
from thinslice.progress import stage
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home
from thinslice.store.trials import FAILED, OUT_OF_TIME, RUNNING, Ledger, Trial
from thinslice.training.plan import Plan
from thinslice.workflows.planning import Run, fingerprint, make_run, note_clips
from thinslice.workflows.preparation import Prepared
from thinslice.workflows.standings import standings
from thinslice.workflows.training import finish, model_name, prepare_for_training, read_usable, starting_encoders


@dataclass(frozen=True)
class _Planner:
    """Makes the run that `train` would make of a point, so that the winner's work is not done again."""

    sweep: Sweep
    home: Home
    prepared: dict[str, Prepared]  # by what a recipe reads
    starts: dict[str, dict[str, str]]

    def run(self, point: dict[str, Any]) -> Run:
        return self.run_of(self.sweep.recipe_at(point))

    def run_of(self, recipe: Recipe) -> Run:
        return make_run(self.prepared[reading_of(recipe)], recipe, self.home, self.starts[reading_of(recipe)])

    def __call__(self, point: dict[str, Any]) -> Plan:
        run = self.run(point)
        note_clips(run.plan.folder, run.prepared)
        run.plan.discard_damaged()
        return run.plan


def tune(
    corpus: Place,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    name: str | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> dict[str, Any]:
    """Run a sweep and register its winner. Returns what `thinslice tune --json` prints."""
    sweep, place = load_sweep(os.fspath(config), set), Home.at(home)
    recipes = sweep.sample_recipes()
    clips = read_usable(corpus, traits, scale, recipes[0])
    for recipe in recipes:
        clips.traits_of(recipe.heads)
    name = model_name(name, clips)
    # The recipe that reads the most comes first, so that each file is decoded once.
    readers = {reading_of(recipe): recipe for recipe in sorted(recipes, key=lambda recipe: -len(recipe.modalities))}
    starts = {reading: starting_encoders(recipe, place) for reading, recipe in readers.items()}
    with erasing_again(place):
        prepared = {reading: prepare_for_training(clips, recipe, place) for reading, recipe in readers.items()}
        planner = _Planner(sweep, place, prepared, starts)
        key = _sweep_key(planner, recipes)
        ledger = Ledger(f"{place.run(key)}/work")
        note_clips(ledger.folder, *prepared.values())
        trials = _search(sweep, recipes[0], planner, ledger)
        ranked = _ranked(trials, planner)
        search = standings(sweep, trials, ranked, planner.run)
        result = finish(planner.run(ranked[0].point), name, place, search)

    from thinslice.registry.publishing import open_registry
    from thinslice.registry.sweeps import log_sweep

    with open_registry(place, "The winner is registered: run the same command again to log its trials.") as registry:
        log_sweep(registry, key, name, sweep, trials, ranked[0], result["run_id"])
    for trial in (trial for trial in trials if trial.status != FAILED):
        plan = planner.run(trial.point).plan
        files.delete(plan.place(plan.splits[-1], "choose.safetensors"))
    return result | {"winner": ranked[0].point, "trials": search.trials, "systems": search.systems}


def _sweep_key(planner: _Planner, recipes: list[Recipe]) -> str:
    """Of all but the budget and the placement, so that a sweep with a larger budget goes on from a smaller one."""
    sweep = planner.sweep
    fixed = {key: value for key, value in sweep.set.items() if key not in PLACEMENT}
    settings = "sweep", list(sweep.space.items()), sweep.search, sweep.table, fixed
    # A run's key covers its data, its splits and the encoders that it starts from.
    distinct = {(reading_of(recipe), recipe.heads): recipe for recipe in reversed(recipes)}
    key = files.digest(*settings, [planner.run_of(recipe).key for recipe in distinct.values()])

    # Format 1 keyed a sweep without those. Its trials still count if each was made as today's run of its point.
    values = {name: value for name, value in recipes[0].values().items() if name not in PLACEMENT}
    data = [
        [fingerprint(own), [clip.split for clip in own.corpus.clips], own.features_key]
        for own in planner.prepared.values()
    ]
    old_key = files.digest(*settings, values, data)
    trials = [trial for trial in Ledger(f"{planner.home.run(old_key)}/work").trials() if trial.history]
    return old_key if trials and all(files.exists(planner.run(trial.point).plan.folder) for trial in trials) else key


def _search(sweep: Sweep, recipe: Recipe, planner: _Planner, ledger: Ledger) -> list[Trial]:
    trials = ledger.trials()
    out_of_time = sweep.share_of_time(ledger.seconds_spent()) >= 1
    if not out_of_time and (len(trials) < sweep.most_trials or any(trial.status == RUNNING for trial in trials)):
        from thinslice.cluster.tune import run_sweep

        locations = [location for prepared in planner.prepared.values() for location in prepared.locations]
        with stage("Trying recipes", may_end_early=sweep.search == "optuna", may_resume=True) as update:
            run_sweep(sweep, recipe, planner, locations, ledger, planner.home, update)
    return [
        dataclasses.replace(trial, status=OUT_OF_TIME) if trial.status == RUNNING else trial
        for trial in ledger.trials()
    ]


def _ranked(trials: list[Trial], planner: _Planner) -> list[Trial]:
    """The best first. Only trials that score as many traits as any other compete, since some traits are easier."""
    scored = [trial for trial in trials if trial.status != FAILED and trial.r == trial.r]
    if not scored:
        errors = [trial.error for trial in trials if trial.error]
        if errors:
            raise Failure(f"Every trial failed. The first: {errors[0]}")
        raise InputError("No trial finished an epoch in the time allowed. Raise `minutes`.")
    corpus = next(iter(planner.prepared.values())).corpus
    widths = [len(corpus.traits_of(planner.sweep.recipe_at(trial.point).heads)) for trial in scored]
    return sorted(
        (trial for trial, width in zip(scored, widths, strict=True) if width == max(widths)), key=lambda trial: -trial.r
    )
