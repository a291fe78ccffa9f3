"""Where work runs: in this process if it would end before Ray had started, and else on Ray. The code is the same."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from thinslice import files
from thinslice.cluster.session import is_embedded
from thinslice.cluster.worker import feature_memory
from thinslice.config.recipe import Resources
from thinslice.corpus.clips import Corpus
from thinslice.features.extractor import Extractor
from thinslice.progress import Update, count, say, stage
from thinslice.runs.halving import Halving
from thinslice.runs.run import Run, list_clips
from thinslice.runs.sweeps import SweepRuns
from thinslice.store.dataset import Dataset, make_dataset
from thinslice.store.erasing import require_unforgotten
from thinslice.store.examples import Examples
from thinslice.store.hashes import hash_here
from thinslice.store.home import Home
from thinslice.store.jobs import Finished, Job, Work
from thinslice.store.trials import OUT_OF_TIME, RUNNING, Trial

WORTH_RAY_SECONDS = 30.0  # of work that is left; Ray and its workers take about half of that to start
WARM_UP_SECONDS = 5.0  # before the pace is trusted
MOST_CLIPS_HERE = 500  # for a network that reads raw features


class _TooSlow(Exception):
    pass


def may_run_here(asked: Resources) -> bool:
    return is_embedded() and asked.executor == asked.workers == asked.device == "auto"


def _watching_pace(update: Update = lambda share, detail: None) -> Update:
    """Raises `_TooSlow` once the rest is worth Ray's start. The pace counts from the first update, after loading."""
    first: tuple[float, float] | None = None

    def watch(share: float, detail: str) -> None:
        nonlocal first
        update(share, detail)
        first = first or (time.monotonic(), share)
        seconds, gained = time.monotonic() - first[0], share - first[1]
        if seconds > WARM_UP_SECONDS and seconds * (1 - share) > WORTH_RAY_SECONDS * gained:
            raise _TooSlow

    return watch


def run_jobs[T](
    jobs: Sequence[Work[T]], asked: Resources, here: bool, home: Home | None = None
) -> Iterator[tuple[int, T]]:
    """Yield each job's number and result. Jobs that start `here` move to Ray Data if they prove slow."""
    done, watch = 0, _watching_pace()
    with suppress(_TooSlow):
        for job in jobs if here else ():
            yield done, job.finish(job.decode())
            watch((done := done + 1) / len(jobs), "")
    if rest := jobs[done:]:
        from thinslice.cluster import data

        encoders = any(own.uses_encoder for job in rest for order in job.orders for own in order.extractors)
        yield from ((done + number, result) for number, result in data.run_jobs(rest, asked, encoders, home))


def hash_files(asked: Resources, places: list[str]) -> list[str]:
    if is_embedded():
        return list(hash_here(places))
    from thinslice.cluster.data import has_workers, hash_on_workers

    with stage(f"Hashing {count(len(places), 'file')}"):
        # The driver is done sooner than a node would have started, and a node that hashes may not suit what follows.
        return hash_on_workers(asked, places) if has_workers() else list(hash_here(places))


def prepare(corpus: Corpus, extractors: dict[str, Extractor], home: Home, asked: Resources) -> Dataset:
    """The corpus with its features, of which those that the `home` lacks are made."""

    def preprocess(jobs: Sequence[Job]) -> Iterator[Finished]:
        total, done, written = sum(len(job.orders) for job in jobs), 0, 0
        noun = "altered clip" if corpus.has_copies else "clip"
        here = (is_embedded() if corpus.has_copies else may_run_here(asked)) and sum(
            job.cost for job in jobs
        ) < WORTH_RAY_SECONDS
        with stage(f"Preprocessing {count(total, noun)}") as update:
            for number, finished in run_jobs(jobs, asked, here, home):
                done, written = done + len(jobs[number].orders), written + finished.size
                megabytes = written / done * (total - done) / 1e6
                update(done / total, f"{count(done, 'clip')}, {megabytes:,.0f} MB still to write")
                yield finished

    return make_dataset(corpus, extractors, home, partial(hash_files, asked), preprocess)


def carry_out(run: Run, title: str = "Training") -> None:
    """Finish a run. One that starts here and proves slow goes on from its checkpoint on Ray Train."""
    for place in run.prepare_folder():
        say(f"{place} was damaged, and is made again.")
    if run.finished:
        say(f"{title}: finished before, with the same recipe and data.")
        return
    if any(place.endswith(".safetensors") for place in files.listing(run.folder, deep=True)):
        say(f"{title} goes on from its last checkpoint.")
    training = run.recipe.training
    with stage(title, may_end_early=training.patience > 0, may_resume=True) as update:
        if may_run_here(run.recipe.resources) and (len(run.data.items) <= MOST_CLIPS_HERE or run.spec.is_frozen):
            import torch

            from thinslice.runs import protocol

            with suppress(_TooSlow), torch.random.fork_rng():  # the caller's random numbers stay as they were
                examples = Examples(run.data.locations, feature_memory(run.recipe.resources))
                protocol.carry_out(run, examples, _watching_pace(update))
        if not run.finished:
            from thinslice.cluster.train import run_on_workers

            run_on_workers(run, update)
    require_unforgotten(run.home, run.data.ids)


def search(runs: SweepRuns) -> list[Trial]:
    """Spend what is left of a sweep's budget on Ray Tune, and return all its trials."""
    sweep, log = runs.sweep, runs.log
    list_clips(log.folder, *runs.datasets.values())
    trials = log.trials()
    unfinished = len(trials) < sweep.most_trials or any(trial.status == RUNNING for trial in trials)
    if (unfinished or Halving.of(sweep).promotion(trials)) and sweep.share_of_time(log.seconds_spent()) < 1:
        from thinslice.cluster.tune import run_sweep

        with stage("Trying recipes", may_end_early=sweep.search == "optuna", may_resume=True) as update:
            run_sweep(runs, update)
    return [dataclasses.replace(one, status=OUT_OF_TIME) if one.status == RUNNING else one for one in log.trials()]
