"""Whole runs: `train` against plain PyTorch, and what a second worker gains."""

import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial

import epochs
import numpy as np
import plain
import torch
import torch.distributed as dist
import torch.nn.functional as F
from timing import processes, race, show
from torch.utils.data import DataLoader, TensorDataset

from thinslice.analysis.metrics import mean_r
from thinslice.config.recipe import load_recipe
from thinslice.corpus.reading import read_corpus
from thinslice.runs.planning import make_run
from thinslice.store.examples import Examples
from thinslice.store.home import Home
from thinslice.workflows.training import training_set

EPOCHS, FRAMES = 60, 1000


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


def plain_run(run):
    """Every epoch is validated, and the best is kept and tested."""
    torch.set_flush_denormal(True)
    (split,), examples = run.splits, Examples(run.data.locations, 4e9)
    clips = torch.from_numpy(np.float32([np.resize(own["audio"].values, (FRAMES, 39)) for own in examples]))
    clips = (clips - clips[split.train].mean((0, 1))) / clips[split.train].std((0, 1))
    labels = torch.from_numpy(run.data.corpus.labels - run.data.corpus.labels[split.train].mean(0)).float()
    network, ranked = plain.PlainGram(labels.shape[1]), []
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=1e-4)
    loader = DataLoader(TensorDataset(clips[split.train], labels[split.train]), 16, shuffle=True, drop_last=True)

    @torch.no_grad()
    def scores(positions):
        return torch.cat([network.eval()(some) for some in clips[positions].split(16)])

    for _ in range(EPOCHS):
        plain.epoch(network, optimizer, loader, F.mse_loss)
        ranked.append(F.mse_loss(scores(split.validation), labels[split.validation]).item())
        if ranked[-1] == min(ranked):
            best = copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    return mean_r(scores(split.test).numpy(), labels[split.test].numpy())


def train(options):
    with fresh_homes(options.corpus) as home:
        run, changes = run_of(options.corpus, home()), (f"--set=epochs={EPOCHS}", "--set=refit=false")
        arguments = "train", options.corpus, "--config", "paper-gram", *changes, "--home"
        rivals = {
            "thinslice train": lambda: command(*arguments, home())["mean_r"],
            epochs.PLAIN: partial(apart, plain_run, run),
        }
        title = f"train: {EPOCHS} epochs of paper-gram, from stored features"
        show("test r", race(title, rivals, options.rounds, warm_up=False))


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
