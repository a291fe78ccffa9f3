"""The one training loop. It runs alone, or on every worker of a process group."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.errors import Failure
from thinslice.evaluation.metrics import mean_r
from thinslice.features.spec import Example
from thinslice.models.batch import Batch
from thinslice.models.hardware import has_fast_bf16
from thinslice.models.network import Network
from thinslice.training import workers
from thinslice.training.batches import collate, passages, prefetched, shuffled_batches
from thinslice.training.checkpoint import State, copy_weights, load_checkpoint, save_checkpoint
from thinslice.training.inference import run_network
from thinslice.training.optimizer import make_optimizer, take_step


@dataclass
class Data:
    examples: Sequence[Example]
    labels: np.ndarray  # of all the examples
    train: np.ndarray  # positions
    validation: np.ndarray  # may be empty
    baseline: torch.Tensor | None = None  # for each of `train`: its ridge scores, with its person left out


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
    device = next(network.parameters()).device
    bf16 = recipe.precision == "bf16" or (recipe.precision == "auto" and has_fast_bf16(device))
    precision = torch.autocast(device.type, torch.bfloat16, enabled=bf16)
    optimizer, state = make_optimizer(network, recipe), State()
    if checkpoint and workers.on_first(lambda: files.exists(checkpoint)):
        state = load_checkpoint(checkpoint, network, optimizer)
    shared: torch.nn.Module = network
    if workers.world() > 1:
        # A worker's clips may lack a modality, which leaves its encoder out of that step.
        shared = DistributedDataParallel(
            network,
            find_unused_parameters=len(recipe.modalities) > 1,
            gradient_as_bucket_view=True,
        )

    def close_epoch(entry: dict[str, float]) -> None:
        if len(data.validation):
            with precision:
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
        make = _batch_maker(network, data, recipe, random.random(len(data.train)), device)
        # Where all is in a CPU's memory, a second thread would only take a core from the first.
        ahead = device.type == "cuda" or getattr(data.examples, "streaming", False)
        made = prefetched(make, batches) if ahead else map(make, batches)
        total = torch.zeros((), device=device)
        for done, (members, batch) in enumerate(zip(batches, made, strict=True)):
            with precision:
                loss = network.losses(shared(batch), batch.labels).sum() * (not batch.filler)
            (loss * (workers.world() / len(members))).backward()  # the workers' gradients are averaged
            state.steps += 1
            take_step(optimizer, recipe, state.steps)
            total += loss.detach()
            if report and done:
                report(state, state.epoch + done / len(batches))
        close_epoch({"epoch": state.epoch + 1, "train_loss": sum(workers.gather(total.item())) / len(data.train)})
        if checkpoint:
            workers.on_first(lambda: save_checkpoint(checkpoint, network, optimizer, state))
        if report:
            report(state, state.epoch)
    if len(data.validation):
        network.load_state_dict(state.best)
    return state


def _batch_maker(
    network: Network, data: Data, recipe: Recipe, draws: np.ndarray, device: torch.device
) -> Callable[[np.ndarray], Batch]:
    def make(members: np.ndarray) -> Batch:
        own = members[workers.rank() :: workers.world()]
        taken = own if len(own) else members[:1]
        choices = [passages(data.examples[position], recipe.passage_seconds) for position in data.train[taken]]
        parts = [options[int(draw * len(options))] for options, draw in zip(choices, draws[taken], strict=True)]
        batch = collate(parts, network, data.labels[data.train[taken]])
        batch.filler, batch.baseline = not len(own), None if data.baseline is None else data.baseline[taken]
        return batch.to(device)

    return make


def _validate(network: Network, data: Data, recipe: Recipe) -> tuple[np.ndarray, dict[str, float]]:
    def run(share: np.ndarray) -> np.ndarray:
        return run_network(network, map(data.examples.__getitem__, share), recipe.passage_seconds, data.labels[share])

    outputs, labels = workers.in_shares(run, data.validation), data.labels[data.validation]
    device = next(network.parameters()).device
    loss = network.losses(torch.from_numpy(outputs).to(device), torch.from_numpy(labels).to(device)).mean().item()
    return outputs, {"validation_loss": loss, "validation_r": mean_r(outputs, labels)}
