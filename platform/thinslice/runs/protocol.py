"""For each split: choose the epoch on validation, retrain on training plus validation if asked, and test once."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import safetensors.torch

from thinslice import files
from thinslice.analysis.heldout import PROBE, modality_sets, set_name
from thinslice.analysis.projections import SHARES
from thinslice.corpus.splits import Split
from thinslice.features.extractor import Example
from thinslice.learners.learner import Learner, Progress, State, Task
from thinslice.learners.training import workers
from thinslice.progress import Update
from thinslice.runs.run import CHOOSE, OUTCOME, REFIT, WEIGHTS, Outcome, Run, Scores
from thinslice.scoring.spec import ModelSpec
from thinslice.store.dataset import Dataset
from thinslice.store.examples import Examples
from thinslice.store.tensors import METADATA, write_tensors

FEWEST_FOR_A_CURVE = 40  # training people
MOST_SEEN, MOST_SEEN_FROZEN = 800, 3000  # training clips that are scored; with frozen encoders that costs little


def carry_out(run: Run, examples: Examples, update: Update = lambda share, detail: None) -> None:
    """Finish every split of a `run` that is not finished, on its `examples`."""
    for number, split in enumerate(run.splits):

        def report(share: float, detail: str, number: int = number) -> None:
            name = f"{run.splits[number].name}, " if len(run.splits) > 1 else ""
            update((number + share) / len(run.splits), name + detail)

        if not workers.on_first(partial(files.exists, run.place(split, OUTCOME))):
            run_split(run, examples, split, report)


def task_of(
    run: Run, examples: Examples, split: Split, report: Callable[[Progress, float], None] = lambda progress, done: None
) -> Task:
    """The fit that chooses the epoch."""
    corpus, checkpoint, training = run.data.corpus, run.place(split, CHOOSE), run.recipe.training
    labels = corpus.labels if corpus.traits else np.zeros((len(examples), 1))
    sides = split.train, split.validation
    degraded = degraded_examples(run.data)
    return Task(
        examples,
        labels,
        corpus.people,
        *sides,
        training,
        checkpoint,
        report,
        run.starts,
        degraded,
        weights=run.label_weights,
    )


def degraded_examples(data: Dataset) -> dict[int, Example]:
    """By the position of their originals."""
    copies = {position: data.degraded[own] for position, own in enumerate(data.ids) if own in data.degraded}
    return dict(zip(copies, Examples(list(copies.values()), np.inf), strict=True))


def run_split(run: Run, examples: Examples, split: Split, update: Update = lambda share, detail: None) -> Outcome:
    learner, training, names = run.spec.learner, run.recipe.training, list(run.spec.extractors)
    weight = 0.5 if training.refit else 1.0

    def choosing(progress: Progress, done: float) -> None:
        loss = f", validation loss {progress.history[-1]['validation_loss']:.4f}" if progress.history else ""
        step = f"epoch {np.ceil(done):.0f} of at most {training.epochs}" if done else "before the first epoch"
        update(weight * done / max(1, training.epochs), step + loss)

    def refitting(progress: Progress, done: float) -> None:
        step = f"retraining with the validation clips, epoch {np.ceil(done):.0f} of {epoch}"
        update(weight + weight * done / max(1, epoch), step if epoch else "retraining with the validation clips")

    state, progress = learner.fit(task := task_of(run, examples, split, choosing))
    epoch, validation = int(progress.chosen["epoch"]), np.empty(0)
    if run.spec.traits:
        validation = scores_of(learner, state, examples, split.validation, names, len(run.spec.traits))
    if training.refit:
        everyone, training = np.union1d(split.train, split.validation), dataclasses.replace(training, epochs=epoch)
        task = dataclasses.replace(
            task, train=everyone, validation=everyone[:0], training=training, checkpoint=run.place(split, REFIT)
        )
        state, _ = learner.fit(dataclasses.replace(task, report=refitting))
    test = scores_by_set(run.spec, state, examples, split.test)
    seen, refits = _seen(run, state, examples, split), _refits(run, task, split)
    outcome = Outcome(progress.history, epoch, validation, test, seen, refits, _curve(run, task, split))

    def store() -> None:
        if split is run.splits[-1]:
            weights = {name: value.contiguous() for name, value in learner.save(state).items()}
            write_tensors(run.place(split, WEIGHTS), safetensors.torch.save(weights, METADATA))
        outcome.save(run.place(split, OUTCOME))
        for name in (CHOOSE, REFIT):
            files.delete(run.place(split, name))

    workers.on_first(store)
    return outcome


def scores_of(
    learner: Learner, state: State, examples: Examples, positions: np.ndarray, names: Iterable[str], traits: int
) -> np.ndarray:
    """Scores from the inputs of these `names` alone; NaN for a clip that has none of them."""
    scores = np.full((len(positions), traits), np.nan)
    usable = np.array([not examples.locations[position].keys().isdisjoint(names) for position in positions], bool)
    if usable.any():
        scores[usable] = workers.in_shares(
            lambda share: learner.predict(state, (examples.some(position, names) for position in share)),
            positions[usable],
        )
    return scores.clip(0, 1)


def scores_by_set(spec: ModelSpec, state: State, examples: Examples, positions: np.ndarray) -> Scores:
    """From each set of modalities, and from the learner's linear part."""
    score = partial(scores_of, state=state, examples=examples, positions=positions, traits=len(spec.traits))
    found = {set_name(some): score(spec.learner, names=spec.inputs_of(some)) for some in modality_sets(spec.modalities)}
    return found | ({PROBE: score(spec.learner.linear, names=spec.extractors)} if spec.learner.linear else {})


def _seen(run: Run, state: State, examples: Examples, split: Split) -> Scores:
    """The scores from which `calibration` takes this model's own correlations between traits."""
    spec, learnt, has, found = run.spec, np.union1d(split.train, split.validation), run.data.modalities, {}
    most = MOST_SEEN_FROZEN if spec.is_frozen else MOST_SEEN
    for some in modality_sets(spec.modalities) if len(spec.traits) > 1 else ():
        complete = np.array([position for position in learnt if has[position].issuperset(some)], int)
        sample = complete[:: 1 + len(complete) // most]
        found[set_name(some)] = scores_of(spec.learner, state, examples, sample, spec.inputs_of(some), len(spec.traits))
    return found


def _refits(run: Run, task: Task, split: Split) -> Scores:
    if not (run.spec.learner.linear and run.labels_without_references and len(split.test)):
        return {}
    linear, names = run.spec.learner.linear, run.spec.extractors
    states = linear.fit_many(task, run.labels_without_references)
    return {
        f"{n:02}": scores_of(linear, own, task.examples, split.test, names, linear.traits)
        for n, own in enumerate(states)
    }


def _curve(run: Run, task: Task, split: Split) -> Scores:
    """Each share of the training people lies within the next."""
    people = np.random.default_rng(int(split.test.sum())).permutation(np.unique(task.people[task.train]))
    if not (linear := run.spec.learner.linear) or not len(split.test) or len(people) < FEWEST_FOR_A_CURVE:
        return {}
    found = {}
    for number, share in enumerate(SHARES):
        train = task.train[np.isin(task.people[task.train], people[: round(share * len(people))])]
        (state,) = linear.fit_many(dataclasses.replace(task, train=train), [task.labels])
        found[str(number)] = scores_of(linear, state, task.examples, split.test, run.spec.extractors, linear.traits)
    return found
