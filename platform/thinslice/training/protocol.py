"""For each split: choose the epoch on validation, retrain on training plus validation if asked, and test once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import safetensors.torch
import torch

from thinslice import files
from thinslice.corpus.splits import Split
from thinslice.evaluation.heldout import modality_sets, set_name
from thinslice.features.spec import Example, Row
from thinslice.models.build import build_network
from thinslice.models.hardware import best_device
from thinslice.models.network import Network
from thinslice.models.ridge import Ridge
from thinslice.store.examples import Examples
from thinslice.store.tensors import METADATA, write_tensors
from thinslice.training import workers
from thinslice.training.batches import collate, passages
from thinslice.training.checkpoint import State, copy_weights
from thinslice.training.feed import Data
from thinslice.training.inference import run_network
from thinslice.training.loop import Report, fit
from thinslice.training.plan import PROBE, REFIT, Outcome, Plan
from thinslice.training.ridge import fit_ridge, fit_ridges

SAMPLE = 256  # clips from which a network takes the scale of its inputs
MOST_SEEN, MOST_SEEN_FROZEN = 800, 3000  # training clips that are scored; with frozen encoders that costs little


def run_plan(plan: Plan, examples: Examples, progress: Callable[[float, str], None]) -> None:
    """Finish every split that is not finished."""
    for number, split in enumerate(plan.splits):

        def report(share: float, detail: str, number: int = number, name: str = split.name) -> None:
            progress((number + share) / len(plan.splits), f"{name}, {detail}" if len(plan.splits) > 1 else detail)

        if not workers.on_first(lambda split=split: files.exists(plan.place(split, "outcome.safetensors"))):  # type: ignore[misc]
            run_split(plan, examples, split, report)


def choose(plan: Plan, examples: Examples, split: Split, report: Report | None = None) -> tuple[Network, State]:
    """Train on the split's training clips, and keep the epoch that is best on its validation clips."""
    epochs = plan.blueprint.recipe.epochs
    return _train(
        plan, examples, split.train, split.validation, epochs, plan.place(split, "choose.safetensors"), report
    )


def run_split(plan: Plan, examples: Examples, split: Split, progress: Callable[[float, str], None]) -> Outcome:
    recipe = plan.blueprint.recipe
    weight = 0.5 if recipe.refit else 1.0

    def choosing(state: State, done: float) -> None:
        latest = state.history[-1] if state.history else {}
        loss = f", validation loss {latest['validation_loss']:.4f}" if latest else ""
        step = f"epoch {int(np.ceil(done))} of at most {recipe.epochs}" if done else "before the first epoch"
        progress(weight * done / max(1, recipe.epochs), step + loss)

    def refitting(state: State, done: float) -> None:
        progress(
            weight + weight * done / max(1, epoch),
            f"retraining with the validation clips, epoch {int(np.ceil(done))} of {epoch}",
        )

    network, state = choose(plan, examples, split, choosing)
    epoch = int(state.chosen["epoch"])
    validation = _scores(network, plan, examples, split.validation, recipe.modalities)
    if recipe.refit:
        everyone, place = np.union1d(split.train, split.validation), plan.place(split, "refit.safetensors")
        network, _ = _train(plan, examples, everyone, everyone[:0], epoch, place, refitting)
    test = {
        set_name(some): _scores(network, plan, examples, split.test, some) for some in modality_sets(recipe.modalities)
    }
    if recipe.ridge:
        test[PROBE] = _scores(network, plan, examples, split.test, recipe.modalities, ridge_only=True)
    if plan.other_labels and len(split.test):
        test |= _refitted(
            plan, examples, np.union1d(split.train, split.validation) if recipe.refit else split.train, split.test
        )
    outcome = Outcome(state.history, epoch, validation, test, _seen(network, plan, examples, split))

    def store() -> None:
        if split.name == "final":
            write_tensors(
                plan.place(split, "weights.safetensors"), safetensors.torch.save(copy_weights(network), METADATA)
            )
        outcome.save(plan.place(split, "outcome.safetensors"))
        for name in ("choose", "refit"):
            files.delete(plan.place(split, f"{name}.safetensors"))

    workers.on_first(store)
    return outcome


def _train(
    plan: Plan,
    examples: Examples,
    train: np.ndarray,
    validation: np.ndarray,
    epochs: int,
    place: str,
    report: Report | None,
) -> tuple[Network, State]:
    recipe = plan.blueprint.recipe
    network = start_network(plan, examples, train).to(best_device())
    ridge = getattr(network, "ridge", None)
    baseline = (
        fit_ridge(ridge, partial(_summaries, examples, train), plan.labels[train], plan.people[train])
        if ridge
        else None
    )
    data = Data(examples, plan.labels, train, validation, baseline, examples.streaming)
    # The ridge scores are a candidate, and a pretraining task needs a start to beat.
    untrained = recipe.ridge or plan.blueprint.pretraining
    return network, fit(network, data, recipe, epochs, place, report, from_epoch_zero=untrained)


def _seen(network: Network, plan: Plan, examples: Examples, split: Split) -> dict[str, np.ndarray]:
    """The scores from which `calibration` takes this model's own correlations between traits."""
    if plan.labels.shape[1] < 2:
        return {}
    learnt, found = np.union1d(split.train, split.validation), {}
    most = MOST_SEEN_FROZEN if plan.blueprint.summaries.keys() == set(plan.blueprint.recipe.modalities) else MOST_SEEN
    for some in modality_sets(plan.blueprint.recipe.modalities):
        complete = np.array([position for position in learnt if examples.locations[position].keys() >= set(some)], int)
        found[set_name(some)] = _scores(network, plan, examples, complete[:: 1 + len(complete) // most], some)
    return found


def _summaries(examples: Examples, positions: np.ndarray, modality: str) -> Iterator[np.ndarray | None]:
    return (examples.some(position, [modality]).get(modality, Row()).summary for position in positions)


def _refitted(plan: Plan, examples: Examples, train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """The test clips' scores from the ridge path, fitted to each of the plan's other labels."""
    ridges = [Ridge(plan.blueprint.summaries, plan.labels.shape[1]).to(best_device()) for _ in plan.other_labels]
    labels = [own[train] for own in plan.other_labels]
    fit_ridges(ridges, partial(_summaries, examples, train), labels, plan.people[train])
    clips = [{name: row.summary for name, row in examples[one].items() if row.summary is not None} for one in test]
    return {f"{REFIT}{number}": ridge(clips).clip(0, 1).double().cpu().numpy() for number, ridge in enumerate(ridges)}


@torch.no_grad()
def start_network(plan: Plan, examples: Sequence[Example], train: np.ndarray) -> Network:
    recipe = plan.blueprint.recipe
    torch.manual_seed(recipe.seed)
    network = build_network(plan.blueprint)
    sample = [passages(examples[position], 30)[0] for position in train[:: 1 + len(train) // SAMPLE]]
    # Words have no scale, and a few faces of each clip will do.
    numeric = [
        {name: replace(row, images=row.images[:2]) for name, row in example.items() if not row.text}
        for example in sample
    ]
    network.prepare(collate(numeric, network), torch.from_numpy(plan.labels[train]).float())
    for modality, weights in plan.starts.items():
        tensors = {
            name.partition(".")[2]: value
            for name, value in safetensors.torch.load(weights).items()
            if name.startswith("encoder.")
        }
        network.get_submodule(f"encoders.{modality}").load_state_dict(tensors)
    return network


def _scores(
    network: Network,
    plan: Plan,
    examples: Examples,
    positions: np.ndarray,
    modalities: Sequence[str],
    ridge_only: bool = False,
) -> np.ndarray:
    """Scores from these modalities alone; NaN for a clip that has none of them."""

    def run(share: np.ndarray) -> np.ndarray:
        parts = (examples.some(position, modalities) for position in share)
        return run_network(
            network, parts, plan.blueprint.recipe.passage_seconds, plan.labels[share], ridge_only=ridge_only
        )

    scores = np.full((len(positions), plan.labels.shape[1]), np.nan)
    usable = np.array(
        [any(name in examples.locations[position] for name in modalities) for position in positions], bool
    )
    if usable.any():
        scores[usable] = workers.in_shares(run, positions[usable])
    return scores if plan.blueprint.pretraining else scores.clip(0, 1)
