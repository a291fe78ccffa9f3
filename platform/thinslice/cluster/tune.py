"""Run a sweep on Ray Tune. A trial is one worker that runs the training loop itself."""

import io
import os
import uuid
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from thinslice.cluster.capacity import Capacity, acquire
from thinslice.cluster.search import LogSearcher, trials_at_once
from thinslice.cluster.session import own_error
from thinslice.cluster.visibility import Sentinel, sentinel
from thinslice.cluster.waiting import Bundle, NodeWatch
from thinslice.cluster.worker import feature_memory, set_up_torch
from thinslice.config.recipe import Device
from thinslice.errors import Failure, InputError
from thinslice.models.device import limited_to
from thinslice.progress import Update
from thinslice.runs.sweeps import SweepRuns
from thinslice.scratch import scratch_folder
from thinslice.store.examples import Examples, Kept
from thinslice.store.trials import FAILED, RUNNING, TrialLog

RESTARTS = 2


@dataclass(frozen=True)
class _Shared:
    runs: SweepRuns
    kept: Kept  # the features. Their arrays lie once on each node, in Ray's object store.
    log: TrialLog
    marker: Sentinel
    device: Device


class _Watching(tune.Callback):
    def __init__(self, watch: NodeWatch) -> None:
        self.watch = watch

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self.watch.check()


class _OutOfTime(tune.Stopper):
    """Ends a sweep whose time is spent, but not before some trial can be ranked or has failed."""

    def __init__(self, searcher: LogSearcher, needs_a_whole_trial: bool) -> None:
        self.searcher, self.needs_a_whole_trial = searcher, needs_a_whole_trial

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        has_ended = any(trial.status != RUNNING for trial in self.searcher.trials.values())
        has_score = bool(self.searcher.running) and not self.needs_a_whole_trial
        self.searcher.is_stopped |= self.searcher.share_of_time() >= 1 and (has_ended or has_score)
        return self.searcher.is_stopped


def _trial(config: dict[str, int], shared: _Shared) -> None:
    with limited_to(shared.device):
        _run_trial(config["number"], shared)


def _run_trial(number: int, shared: _Shared) -> None:
    import torch

    from thinslice.runs.trials import carry_out_trial

    set_up_torch(1)
    shared.marker.check()
    trial = shared.log.read(number)

    def report(epoch: int) -> None:
        shared.log.write(trial)
        tune.report({"r": trial.r, "epoch": epoch})

    try:
        carry_out_trial(shared.runs, trial, shared.kept, report)
    except (Failure, InputError, MemoryError, torch.OutOfMemoryError) as error:
        trial.status, trial.error = FAILED, str(error).strip().partition("\n")[0] or "out of memory"
    except RuntimeError as error:
        if "allocate memory" not in str(error):  # torch has no class for this on a CPU
            raise
        trial.status, trial.error = FAILED, "out of memory"
    shared.log.write(trial)


def run_sweep(runs: SweepRuns, update: Update) -> None:
    sweep, log, recipes = runs.sweep, runs.log, runs.sweep.sample_recipes()
    asked = recipes[0].resources

    def plan(capacity: Capacity) -> list[Bundle]:
        capacity.workers(asked)
        return [{"CPU": 1.0} | ({"GPU": 1 / sweep.trials_per_gpu} if capacity.uses_gpu(asked) else {})]

    capacity, [resources] = acquire(asked, plan)
    gpu = "GPU" in resources
    room = capacity.workers(asked, capacity.most_workers(asked)) * (sweep.trials_per_gpu if gpu else 1)
    at_once, guided = trials_at_once(sweep, room) if asked.workers == "auto" else (room, room)
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(at_once)  # pending trials are what makes a cluster grow
    memory = min(feature_memory(asked), 0.6 * ray.cluster_resources()["object_store_memory"] / len(capacity.cpus))
    features = Examples([location for data in runs.datasets.values() for location in data.locations], memory)
    features.fill()
    seed = recipes[0].training.seed
    searcher: LogSearcher = LogSearcher(sweep, log, seed, guided, lambda: update(*searcher.progress()))
    try:
        # Even at `verbose=0`, Tune prints a line for a trial that reports no epoch.
        with sentinel(runs.home) as marker, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            shared = _Shared(runs, features.kept, log, marker, "gpu" if gpu else "cpu")
            tune.Tuner(
                tune.with_resources(
                    tune.with_parameters(_trial, shared=shared), tune.PlacementGroupFactory([resources])
                ),
                tune_config=tune.TuneConfig(
                    search_alg=searcher,
                    num_samples=-1,
                    max_concurrent_trials=at_once,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    name=uuid.uuid4().hex,
                    storage_path=scratch_folder(),  # trials leave nothing there
                    callbacks=[_Watching(NodeWatch(resources, asked.wait_minutes))],
                    failure_config=tune.FailureConfig(max_failures=RESTARTS),
                    stop=_OutOfTime(searcher, runs.ranks_by_left_out),
                    verbose=0,
                ),
            ).fit()
    except (ray.exceptions.RayError, tune.TuneError) as error:
        raise own_error(error) from None
    searcher.record_time()
