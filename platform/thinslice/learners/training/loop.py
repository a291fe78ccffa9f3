"""The one training loop. It runs alone, or on every worker of a process group."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel

from thinslice import files
from thinslice.analysis.metrics import mean_r
from thinslice.errors import Failure
from thinslice.learners.learner import Task
from thinslice.learners.training import workers
from thinslice.learners.training.batches import shuffled_batches
from thinslice.learners.training.checkpoint import LoopState, Saver, copy_weights, load_checkpoint
from thinslice.learners.training.feed import Feed
from thinslice.learners.training.inference import run_network
from thinslice.learners.training.optimizer import make_optimizer
from thinslice.learners.training.step import Stepper
from thinslice.models.batch import Batch
from thinslice.models.layers import BatchNorm
from thinslice.models.network import Network

NORM_BATCHES = 12


def fit(network: Network, task: Task) -> LoopState:
    """Train, going on from the task's checkpoint if there is one, and leave the network with its best weights."""
    training, optimizer, state = task.training, make_optimizer(network, task.training), LoopState()
    if task.checkpoint and workers.on_first(lambda: files.exists(task.checkpoint)):
        state = load_checkpoint(task.checkpoint, network, optimizer)
    feed, stepper = Feed(network, task), Stepper(network, optimizer, training)
    average, saver = _moving_average(network, state, training.averaging), Saver(task.checkpoint, network, optimizer)
    evaluated: Network = average.module if average else network  # type: ignore[assignment]

    def close_epoch(entry: dict[str, float]) -> None:
        if len(task.validation):
            with stepper.precision:
                state.outputs, figures = _validate(evaluated, task)
            entry |= figures
        if not all(math.isfinite(value) for name, value in entry.items() if name.endswith("loss")):
            raise Failure(
                f"Training diverged: the loss is not finite in epoch {entry['epoch']}. Lower 'learning_rate'."
            )
        state.history.append(entry)
        state.average = evaluated.state_dict() if average else {}
        if len(task.validation) and state.chosen is entry:
            state.best = copy_weights(evaluated)

    if (task.baseline or network.validates_untrained) and not state.history:  # the starting weights may be the best
        close_epoch({"epoch": 0})
        task.report(state, 0)
    while state.epoch < training.epochs and not state.is_out_of(training.patience):
        network.train()
        random = np.random.default_rng([training.seed, state.epoch])
        torch.manual_seed(int(random.integers(2**31)) + workers.rank())
        batches = shuffled_batches(len(task.train), training.batch_size, random)
        stepper.total.zero_()
        draws = random.random(len(task.train))
        for done, (members, batch) in enumerate(zip(batches, feed.epoch(batches, draws), strict=True)):
            state.steps += 1
            stepper.step(batch, len(members), state.steps)
            if done:
                task.report(state, state.epoch + done / len(batches))
        total = sum(workers.gather(stepper.total.item()))
        if average:
            average.update_parameters(network)
        if len(task.validation) or state.epoch + 1 == training.epochs:
            with stepper.precision:
                _recalibrate_batch_norm(evaluated.train(), feed.epoch(batches[:NORM_BATCHES], draws))
        close_epoch({"epoch": state.epoch + 1, "train_loss": total / len(task.train)})
        if task.checkpoint:
            is_last = state.epoch == training.epochs or state.is_out_of(training.patience)
            workers.on_first(partial(saver.save, state, is_last))
        task.report(state, state.epoch)
    if kept := state.best if len(task.validation) else state.average:
        network.load_state_dict(kept)
    return state


def _moving_average(network: Network, state: LoopState, decay: float) -> AveragedModel | None:
    """An exponential moving average over the epochs, which starts as their plain mean."""
    if not decay:
        return None
    average = AveragedModel(network, avg_fn=lambda past, now, seen: past.lerp(now, max(1 - decay, 1 / (int(seen) + 1))))
    average.module.load_state_dict(state.average or network.state_dict())
    average.n_averaged.fill_(state.epoch)
    return average


@torch.no_grad()
def _recalibrate_batch_norm(network: Network, batches: Iterable[Batch]) -> None:
    """Precise BN (Wu and Johnson, 2021): the running statistics lag behind the weights, and shift every score."""
    if norms := [module for module in network.modules() if isinstance(module, BatchNorm)]:
        for seen, batch in enumerate(batches, 1):
            for norm in norms:
                norm.momentum = 1 / seen
            network(batch)


def _validate(network: Network, task: Task) -> tuple[np.ndarray, dict[str, float]]:
    def run(share: np.ndarray) -> np.ndarray:
        examples, baseline = map(task.examples.__getitem__, share), task.baseline.score if task.baseline else None
        return run_network(network, examples, task.training.passage_seconds, task.labels[share], baseline)

    outputs, labels = workers.in_shares(run, task.validation), task.labels[task.validation]
    device = next(network.parameters()).device
    loss = network.losses(torch.from_numpy(outputs).to(device), torch.from_numpy(labels).to(device)).mean().item()
    return outputs, {"validation_loss": loss, "validation_r": mean_r(outputs, labels)}
