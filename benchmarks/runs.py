"""Whole runs: what Ray costs, and what a second worker gains."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial

import epochs
import torch
import torch.distributed as dist
from timing import processes, race, show

from thinslice.analysis.metrics import mean_r
from thinslice.config.recipe import load_recipe
from thinslice.corpus.reading import read_corpus
from thinslice.models.hardware import tune_process
from thinslice.runs.planning import make_run
from thinslice.runs.protocol import carry_out
from thinslice.store.examples import Examples
from thinslice.store.home import Home
from thinslice.workflows.training import training_set


@contextmanager
def fresh_homes(corpus):
    """Yields a call that makes a new home with the corpus's MFCCs and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        command("preprocess", corpus, "--config", "paper-gram", "--home", f"{folder}/first")
        yield lambda: shutil.copytree(f"{folder}/first", f"{tempfile.mkdtemp(dir=folder)}/home")


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "thinslice", *arguments, "--json"], check=True, capture_output=True)
    return json.loads(done.stdout)


def apart(call, *arguments):
    with processes() as pool:
        return pool.submit(call, *arguments).result()


def run_of(corpus, home):
    recipe = load_recipe("paper-gram")
    return make_run(training_set(read_corpus(corpus), recipe, Home(home)), recipe, Home(home))


def bare(corpus, home):
    tune_process()
    run = run_of(corpus, home)
    carry_out(run, Examples(run.data.locations, 4e9))
    return mean_r(run.outcome(run.splits[-1]).test["audio"], run.data.corpus.labels[run.splits[-1].test])


def overhead(options):
    corpus = options.corpus
    with fresh_homes(corpus) as home:
        train = "train", corpus, "--config", "paper-gram", "--home"
        rivals = {
            "thinslice train": lambda: command(*train, home())["mean_r"],
            "the loop, bare": lambda: apart(bare, corpus, home()),
        }
        answers = race("overhead: paper-gram, from stored features", rivals, options.rounds, warm_up=False)
    show("test r", answers)


_worker = []


def _join(rank, size, rendezvous):
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.set_num_threads(1)
    if size > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=size)
    _worker.append(epochs.our_epochs("paper-joint", {}, epochs.joint_examples(64), 1))


def _work():
    return _worker[0]()


def workers(options):
    def on_each(pools, call):
        return [done.result() for done in [pool.submit(call) for pool in pools]][0]

    with tempfile.TemporaryDirectory() as folder, processes() as alone, processes() as first, processes() as second:
        places = (alone, 0, 1), (first, 0, 2), (second, 1, 2)
        for done in [pool.submit(_join, rank, size, f"{folder}/rendezvous") for pool, rank, size in places]:
            done.result()
        rivals = {
            "one worker on one core": partial(on_each, [alone], _work),
            "thinslice, two workers": partial(on_each, [first, second], _work),
        }
        losses = race("workers: a paper-joint epoch of 64 clips of 4 to 20 s", rivals, options.rounds)
    show("training loss at the end", losses)
