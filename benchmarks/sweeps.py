"""The `gram` sweep against its own 24 trials, each run to its end in plain PyTorch."""

import numpy as np
import pandas
import plain
import torch
import torch.nn.functional as F
from runs import apart, command, fresh_homes, run_of
from studies import paired
from timing import race
from torch.utils.data import DataLoader

from thinslice.analysis.metrics import mean_r
from thinslice.config.sweep import load_sweep
from thinslice.store.examples import Examples

SWEEP = load_sweep("gram")
FRAMES, PARTS = 250, 4  # the passages that thinslice makes of a 10 s clip


def plain_trial(point, clips, labels, train, held_out, epochs):
    """The held-out clips' scores after each epoch."""

    def passages(positions):
        return clips[positions, torch.randint(PARTS, (len(positions),))], labels[positions]

    sizes = (point[key] for key in ("filters", "convolutions", "dense_layers"))
    network = plain.PlainGram(labels.shape[1], *sizes, SWEEP.set["dense"])
    optimizer = torch.optim.Adam(network.parameters(), point["learning_rate"], weight_decay=1e-4)
    loader, scores = DataLoader(train.tolist(), 16, shuffle=True, drop_last=True, collate_fn=passages), []
    for _ in range(epochs):
        plain.epoch(network, optimizer, loader, F.mse_loss)
        with torch.no_grad():
            parts = [network.eval()(some.flatten(0, 1)) for some in clips[held_out].split(16)]
        scores.append(torch.cat(parts).unflatten(0, (-1, PARTS)).mean(1).numpy())
    return np.array(scores)


def plain_sweep(run, points):
    """The test scores of the best trial, refitted with the validation clips."""
    torch.set_flush_denormal(True)
    (split,), examples = run.splits, Examples(run.data.locations, 4e9)
    clips = np.float32([np.resize(example["audio"].values, (PARTS, FRAMES, 39)) for example in examples])
    clips = torch.from_numpy((clips - clips[split.train].mean((0, 1, 2))) / clips[split.train].std((0, 1, 2)))
    labels = torch.from_numpy(
        (run.data.corpus.labels - run.data.corpus.labels[split.train].mean(0))
        / run.data.corpus.labels[split.train].std(0)
    ).float()
    truth, ranked = labels[split.validation].numpy(), []
    for number, point in enumerate(points):
        scores = plain_trial(point, clips, labels, split.train, split.validation, SWEEP.set["epochs"])
        epoch = np.square(scores - truth).mean((1, 2)).argmin()
        ranked.append((mean_r(scores[epoch], truth), number, epoch + 1))
    _, winner, epochs = max(ranked)
    return plain_trial(points[winner], clips, labels, np.union1d(split.train, split.validation), split.test, epochs)[-1]


def sweep(options):
    with fresh_homes(options.corpus) as home:
        run, results = run_of(options.corpus, home()), []

        def ours():
            results.append(command("tune", options.corpus, "--config", "gram", "--home", home()))
            return pandas.read_csv(results[-1]["report"].replace("report.html", "predictions.csv"))

        rivals = {
            "thinslice tune": ours,
            "plain PyTorch, fp32": lambda: apart(plain_sweep, run, results[-1]["trials"]),
        }
        table, theirs = race("sweep: `gram`, from stored features", rivals, options.rounds, warm_up=False).values()
    test, traits = run.splits[0].test, [trait for trait in results[-1]["metrics"] if trait != "mean"]
    figures = paired(theirs, table[traits].values, run.data.corpus.labels[test], run.data.corpus.people[test])
    print(f"  the winners on the test clips, from plain PyTorch's to thinslice's: {figures}")
