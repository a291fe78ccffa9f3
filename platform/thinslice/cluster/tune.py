"""Run a sweep on Ray Tune. A trial is one worker that runs the training loop itself."""

import io
import os
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from thinslice import files
from thinslice.cluster.capacity import Beacon, Capacity, beacon, wait_for
from thinslice.cluster.search import LedgerSearcher
from thinslice.cluster.session import is_embedded, own_error
from thinslice.cluster.worker import feature_memory, set_up_torch
from thinslice.config.recipe import Recipe
from thinslice.config.sweep import Sweep
from thinslice.errors import Failure, InputError
from thinslice.progress import Update
from thinslice.scratch import scratch_folder
from thinslice.store.examples import Examples, Kept, Location
from thinslice.store.home import Home
from thinslice.store.trials import FAILED, FINISHED, Ledger
from thinslice.training.plan import Plan

RESTARTS = 2
FIRST_CUT, KEPT_ONE_IN = 1 / 30, 4  # so trials of 60 epochs are cut after 2, 8 and 32

Planner = Callable[[dict[str, Any]], Plan]


@dataclass(frozen=True)
class _Shared:
    planner: Planner
    kept: Kept  # the features. Their arrays lie once on each node, in Ray's object store.
    ledger: Ledger
    signal: Beacon
    table: bool


def _trial(config: dict[str, int], shared: _Shared) -> None:
    import torch

    from thinslice.training.checkpoint import State
    from thinslice.training.protocol import choose, run_split

    set_up_torch(1)
    shared.signal.check()
    trial = shared.ledger.read(config["number"])

    def note(history: list[dict[str, float]], epoch: float, scores: Any) -> None:
        trial.history, trial.r = history, next(entry["validation_r"] for entry in history if entry["epoch"] == epoch)
        trial.scores = trial.scores if scores is None else scores.round(8).tolist()
        shared.ledger.write(trial)

    def report(state: State, done: float) -> None:
        if done == state.epoch and state.history:
            note(state.history, state.chosen["epoch"], state.outputs if state.chosen is state.history[-1] else None)
            tune.report({"r": trial.r, "epoch": state.epoch})

    try:
        plan = shared.planner(trial.point)
        examples, split = Examples(plan.locations, 0, shared.kept), plan.splits[-1]
        if shared.table or plan.finished:
            outcome = (
                plan.outcome(split) if plan.finished else run_split(plan, examples, split, lambda share, detail: None)
            )
            note(outcome.history, outcome.epoch, outcome.validation)
        else:
            state = choose(plan, examples, split, report)[1]
            note(state.history, state.chosen["epoch"], None)
        trial.status = FINISHED
    except (Failure, InputError, MemoryError, torch.OutOfMemoryError) as error:
        trial.status, trial.error = FAILED, str(error).strip().partition("\n")[0] or "out of memory"
    except RuntimeError as error:
        if "allocate memory" not in str(error):  # torch has no class for this on a CPU
            raise
        trial.status, trial.error = FAILED, "out of memory"
    shared.ledger.write(trial)


def run_sweep(
    sweep: Sweep,
    recipe: Recipe,
    planner: Planner,
    locations: list[Location],
    ledger: Ledger,
    home: Home,
    update: Update,
) -> None:
    capacity = Capacity.now()
    gpu = capacity.uses_gpu(recipe)
    resources = {"CPU": 1.0} | ({"GPU": 1 / sweep.trials_per_gpu} if gpu else {})
    workers = capacity.most_workers(recipe) if recipe.workers == "auto" else capacity.training(recipe)[0]
    at_once = workers * (sweep.trials_per_gpu if gpu else 1)
    wait_for([resources], recipe.wait_minutes)
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(at_once)  # trials that wait are what makes a cluster grow
    features = Examples(
        locations,
        min(feature_memory(recipe), 0.6 * ray.cluster_resources()["object_store_memory"] / len(capacity.cpus)),
    )
    features.fill()
    longest = max(other.epochs for other in sweep.sample_recipes())
    searcher: LedgerSearcher = LedgerSearcher(sweep, ledger, recipe.seed, lambda: update(*searcher.progress(longest)))
    # A grid is asked for in order to see every point, so only a search stops trials early.
    scheduler = (
        ASHAScheduler("epoch", "r", "max", longest + 1, max(2, round(FIRST_CUT * longest)), KEPT_ONE_IN)
        if sweep.search == "optuna" and longest > 2
        else None
    )
    system, path = files.locate(scratch_folder() if is_embedded() else f"{ledger.folder}/ray")
    try:
        # Even at `verbose=0`, Tune prints a line for a trial that reports no epoch.
        with beacon(home) as signal, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            shared = _Shared(planner, features.kept, ledger, signal, sweep.table)
            tune.Tuner(
                tune.with_resources(
                    tune.with_parameters(_trial, shared=shared), tune.PlacementGroupFactory([resources])
                ),
                tune_config=tune.TuneConfig(
                    search_alg=searcher,
                    scheduler=scheduler,
                    num_samples=-1,
                    max_concurrent_trials=at_once,
                    time_budget_s=max(1.0, 60 * sweep.minutes - ledger.seconds_spent()) if sweep.minutes else None,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    name=uuid.uuid4().hex,
                    storage_path=path,
                    storage_filesystem=system,
                    failure_config=tune.FailureConfig(max_failures=RESTARTS),
                    verbose=0,
                ),
            ).fit()
    except (ray.exceptions.RayError, tune.TuneError) as error:
        raise own_error(error) from None
    searcher.note_time()
