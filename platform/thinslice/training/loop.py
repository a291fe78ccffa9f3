"""The one training loop. It runs alone, or on every worker of a process group."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.errors import Failure
from thinslice.evaluation.metrics import mean_r
from thinslice.models.batch import Batch
from thinslice.models.layers import BatchNorm
from thinslice.models.network import Network
from thinslice.training import workers
from thinslice.training.batches import shuffled_batches
from thinslice.training.checkpoint import State, copy_weights, load_checkpoint, save_checkpoint
from thinslice.training.feed import Data, Feed
from thinslice.training.inference import run_network
from thinslice.training.optimizer import make_optimizer
from thinslice.training.step import Stepper

SETTLING_BATCHES = 12

Report = Callable[[State, float], None]  # called with the epochs done so far, a part of one included


def fit(
    network: Network,
    data: Data,
    recipe: Recipe,
    epochs: int,
    checkpoint: str = "",
    report: Report | None = None,
    *,
    from_epoch_zero: bool = False,
) -> State:
    """Train, going on from the checkpoint if there is one, and leave the network with its best weights.

    With `from_epoch_zero`, the weights that it starts from are validated too, and may be the best.
    """
    optimizer, state = make_optimizer(network, recipe), State()
    if checkpoint and workers.on_first(lambda: files.exists(checkpoint)):
        state = load_checkpoint(checkpoint, network, optimizer)
    feed, stepper = Feed(network, data, recipe), Stepper(network, optimizer, recipe)

    def close_epoch(entry: dict[str, float]) -> None:
        if len(data.validation):
            with stepper.precision:
                state.outputs, figures = _validate(network, data, recipe)
            entry |= figures
        if not all(math.isfinite(value) for name, value in entry.items() if name.endswith("loss")):
            raise Failure(
                f"Training diverged: the loss is not finite in epoch {entry['epoch']}. Lower 'learning_rate'."
            )
        state.history.append(entry)
        if len(data.validation) and state.chosen is entry:
            state.best = copy_weights(network)

    if from_epoch_zero and not state.history:
        close_epoch({"epoch": 0})
        if report:
            report(state, 0)
    while state.epoch < epochs and not (state.history and 0 < recipe.patience <= state.epoch - state.chosen["epoch"]):
        network.train()
        random = np.random.default_rng([recipe.seed, state.epoch])
        torch.manual_seed(int(random.integers(2**31)) + workers.rank())
        batches = shuffled_batches(len(data.train), recipe.batch_size, random)
        stepper.total.zero_()
        draws = random.random(len(data.train))
        for done, (members, batch) in enumerate(zip(batches, feed.epoch(batches, draws), strict=True)):
            state.steps += 1
            stepper.step(batch, len(members), state.steps)
            if report and done:
                report(state, state.epoch + done / len(batches))
        total = sum(workers.gather(stepper.total.item()))
        with _averaged(network, state, recipe.averaging):
            if len(data.validation) or state.epoch + 1 == epochs:
                with stepper.precision:
                    _settle_norms(network, feed.epoch(batches[:SETTLING_BATCHES], draws))
            close_epoch({"epoch": state.epoch + 1, "train_loss": total / len(data.train)})
        if checkpoint:
            workers.on_first(lambda: save_checkpoint(checkpoint, network, optimizer, state))
        if report:
            report(state, state.epoch)
    if kept := state.best if len(data.validation) else state.average:
        network.load_state_dict(kept)
    return state


@contextmanager
def _averaged(network: Network, state: State, kept: float) -> Iterator[None]:
    """Meanwhile the network holds the running average of its weights, in which the past has a share of `kept`."""
    if not kept:
        yield
        return
    own, share = copy_weights(network), max(1 - kept, 1 / (state.epoch + 1))
    past = {name: value for name, value in state.average.items() if value.is_floating_point()}
    network.load_state_dict(own | {name: value.to(own[name]).lerp(own[name], share) for name, value in past.items()})
    yield
    state.average = copy_weights(network)
    network.load_state_dict(own)


@torch.no_grad()
def _settle_norms(network: Network, batches: Iterable[Batch]) -> None:
    """Measure batch norm's statistics with the weights at rest. Those kept in training lag, and shift every score."""
    if norms := [module for module in network.modules() if isinstance(module, BatchNorm)]:
        for seen, batch in enumerate(batches, 1):
            for norm in norms:
                norm.momentum = 1 / seen
            network(batch)


def _validate(network: Network, data: Data, recipe: Recipe) -> tuple[np.ndarray, dict[str, float]]:
    def run(share: np.ndarray) -> np.ndarray:
        return run_network(network, map(data.examples.__getitem__, share), recipe.passage_seconds, data.labels[share])

    outputs, labels = workers.in_shares(run, data.validation), data.labels[data.validation]
    device = next(network.parameters()).device
    loss = network.losses(torch.from_numpy(outputs).to(device), torch.from_numpy(labels).to(device)).mean().item()
    return outputs, {"validation_loss": loss, "validation_r": mean_r(outputs, labels)}
