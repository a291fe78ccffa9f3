"""Transcripts cost more than all else, so a sample shows first whether the words add to the other modalities."""

from statistics import NormalDist

import numpy as np

from thinslice.analysis.regression import partial_r
from thinslice.config.recipe import Recipe
from thinslice.corpus.clips import Corpus
from thinslice.corpus.splits import plan_splits
from thinslice.features.extractor import Extractor
from thinslice.learners.learner import Task
from thinslice.learners.ridge import Ridge
from thinslice.progress import say
from thinslice.runs.copies import Prepare
from thinslice.store.dataset import Dataset
from thinslice.store.examples import MEMORY, Examples

SHARE = 1 / 8  # of a large corpus. More clips can learn from a weaker effect, so they get a test with more power.
MOST_FITTED = 3000  # clips beside the sample, from which the other modalities are learnt
ALPHA = 0.02  # one-sided, over all traits
FEWEST_CLIPS = 32  # of the sample, with words and a trait's label. With fewer, the words are not judged but kept.


def screened(
    corpus: Corpus, extractors: dict[str, Extractor], recipe: Recipe, prepare: Prepare
) -> dict[str, Extractor]:
    """The `extractors`, less those of the words if these are costly and add nothing.

    Args:
        corpus: The rated clips.
        extractors: What the recipe reads of them.
        recipe: Its `word_sample` is the fewest clips that are transcribed.
        prepare: Makes the features of some clips.
    """
    words = {name: own for name, own in extractors.items() if own.modality == "text"}
    others = {name: own for name, own in extractors.items() if name not in words}
    size = max(recipe.features.word_sample, round(SHARE * len(corpus.clips)))
    is_costly = sum(not clip.transcript for clip in corpus.clips) > 2 * size
    is_frozen = all(own.is_frozen for own in recipe.inputs.values())
    if not (recipe.features.word_sample and is_costly and is_frozen and words and others):
        return extractors
    data = prepare(corpus.with_traits(corpus.traits_of(recipe.data.heads)), others)
    if len(data.items) < 2 * size:
        return extractors
    data = data.take(_candidates(data, recipe)[: size + MOST_FITTED])
    sample = prepare(data.corpus.take(range(min(size, len(data.items)))), words)
    if len(sample.items) < FEWEST_CLIPS or _adds(sample, data, recipe):
        return extractors
    say(
        f"In a sample of {len(sample.items):,} clips, the words add nothing measurable to the other modalities, so "
        "the model leaves them out. --set word_sample=0 transcribes every clip."
    )
    return others


def _candidates(data: Dataset, recipe: Recipe) -> list[int]:
    """The clips outside a final test, in order of their ids: a first clip of each person, then a second, and on."""
    final, people, turns = plan_splits(data.corpus, recipe.data.folds)[-1], data.corpus.people, {}
    seen = np.zeros(people.max() + 1, int)
    for position in sorted(np.union1d(final.train, final.validation).tolist(), key=lambda own: data.items[own].id):
        turns[position] = seen[people[position]] = seen[people[position]] + 1
    return sorted(turns, key=turns.__getitem__)


def _adds(sample: Dataset, data: Dataset, recipe: Recipe) -> bool:
    """A Fisher z test of the words' partial correlation with each trait, given the others' scores (Bonferroni)."""
    rows = {own: row for row, own in enumerate(data.ids)}
    labels, rest = sample.corpus.labels, _left_out(data, recipe)[[rows[own] for own in sample.ids]]
    counts = (~np.isnan(labels)).sum(0)
    if counts.min() < FEWEST_CLIPS:
        return True
    z = np.arctanh(partial_r(_left_out(sample, recipe), labels, rest).clip(0, 0.999)) * np.sqrt(counts - 4)
    return bool(z.max() > NormalDist().inv_cdf(1 - ALPHA / len(z)))


def _left_out(data: Dataset, recipe: Recipe) -> np.ndarray:
    """Ridge regression's score of each clip, from a fit without its person."""
    examples, everyone, labels = Examples(data.locations, MEMORY), np.arange(len(data.items)), data.corpus.labels
    first = {name: position for position in everyone[::-1] for name in data.locations[position]}
    summaries = {name: np.size(examples.row(position, name).summary) for name, position in first.items()}  # type: ignore[arg-type]
    task = Task(examples, labels, data.corpus.people, everyone, everyone[:0], recipe.training)
    return Ridge(summaries=summaries, traits=labels.shape[1]).fit_many(task, [labels])[0]["left_out"].numpy()
