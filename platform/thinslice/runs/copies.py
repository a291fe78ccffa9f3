"""Altered copies of some training clips. Degraded ones teach a model what to ignore; slices show what brevity costs."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from thinslice.analysis.calibration import SHORT, Calibration
from thinslice.analysis.heldout import HeldOut
from thinslice.corpus.clips import Clip, Corpus, Segment
from thinslice.features.extractor import Extractor, Row
from thinslice.runs.run import Run
from thinslice.store.dataset import Dataset, Item
from thinslice.store.examples import MEMORY, Examples

Prepare = Callable[[Corpus, dict[str, Extractor]], Dataset]

FEWEST_SLICED, SLICED_SHARE, MOST_SLICED = 12, 1 / 6, 24
LENGTHS = (1.0, 2.0, 5.0, 15.0, 60.0)  # seconds


def _sample(data: Dataset, most: int, wanted: Callable[[Item], bool]) -> list[int]:
    """By their ids, which are hashes, so that nearly the same clips are taken when a corpus grows."""
    positions = {item.id: position for position, item in enumerate(data.items) if wanted(item)}
    return [positions[own] for own in sorted(positions)[:most]]


def _prepared(
    data: Dataset, copies: Sequence[tuple[int, Clip]], extractors: dict[str, Extractor], prepare: Prepare
) -> Dataset:
    """`copies` pairs the position of each original with its copy."""
    clips = [dataclasses.replace(clip, copy_of=data.items[position].id) for position, clip in copies]
    corpus = dataclasses.replace(data.corpus.take([position for position, _ in copies]), clips=clips)
    return prepare(corpus, extractors)


def with_degraded_copies(data: Dataset, most: int, prepare: Prepare) -> Dataset:
    """The `data` with a copy of at `most` so many clips, or half of them, in a frozen encoder's inputs of the sound."""
    frozen = {name: own for name, own in data.extractors.items() if own.uses_encoder and own.person}
    of_sound = {name: own for name, own in frozen.items() if own.modality == "audio"}
    most = min(most, len(data.items) // 2)
    if not (sample := _sample(data, most, lambda item: not item.location.keys().isdisjoint(of_sound))):
        return data
    copies = [(position, dataclasses.replace(data.corpus.clips[position], degraded=True)) for position in sample]
    items = _prepared(data, copies, of_sound, prepare).items
    return dataclasses.replace(data, degraded={own.id: own.location for own in items})


def _slice(clip: Clip, item: Item, seconds: float) -> Clip:
    """So many `seconds` around a time at which the person speaks, with as large a share of a given transcript."""
    middle = clip.segments[0].start + item.seconds / 2 if item.speaks_at is None else item.speaks_at
    latest = max(clip.segments[0].start + item.seconds - seconds, middle - 0.9 * seconds)  # that leaves enough speech
    start = max(clip.segments[0].start, round(min(middle - seconds / 2, latest), 2))
    words, end = clip.transcript.split(), min(start + seconds, clip.segments[-1].end)
    transcript = " ".join(words[: max(1, round(len(words) * seconds / item.seconds))])
    return dataclasses.replace(clip, segments=(Segment(start, end),), speaks_at=item.speaks_at, transcript=transcript)


def _transcripts(data: Dataset, prepare: Prepare) -> dict[str, Row]:
    """The stored ones, by clip id."""
    if not (transcript := next((own.requires for own in data.extractors.values() if own.requires), None)):
        return {}
    found = prepare(data.corpus, {"words": transcript})
    return {clip: own["words"] for clip, own in zip(found.ids, Examples(found.locations), strict=True)}


def _with_words(clip: Clip, whole: Row) -> Clip:
    """A slice with its words from the `whole` clip's transcript. Whisper would take as long for it as for 30 s."""
    (start, end), times = clip.segments[0], [] if whole.times is None else whole.times.mean(1)
    words = [word for word, time in zip(whole.text.split(), times, strict=False) if start <= time < end]
    return dataclasses.replace(clip, transcript=" ".join(words), language=whole.language) if words else clip


def sliced(data: Dataset, seconds: float, prepare: Prepare) -> Dataset:
    """The usable slices of so many `seconds`. A clip that is hardly longer is its own slice."""
    is_long = np.array([item.seconds > 1.05 * seconds for item in data.items])
    short = data.take(np.flatnonzero(~is_long))
    if not (
        copies := [(p, _slice(data.corpus.clips[p], data.items[p], seconds)) for p in np.flatnonzero(is_long).tolist()]
    ):
        return short
    cut, positions = _prepared(data, copies, data.extractors, prepare), {own: p for p, own in enumerate(data.ids)}
    items = [*short.items, *cut.items]
    return dataclasses.replace(data, corpus=data.corpus.take([positions[item.id] for item in items]), items=items)


def calibrations_of(run: Run, held: HeldOut, prepare: Prepare) -> dict[str, Calibration]:
    """The final model's intervals, widened for short clips by how far slices' scores lie from their whole clips'.

    Args:
        run: A finished run.
        held: Its held-out scores.
        prepare: Makes the features of some clips.
    """
    calibrations = held.calibrations(run.outcome(run.splits[-1]).seen, run.data.corpus.labels)
    data, usual = run.data, float(np.quantile([item.seconds for item in run.data.items], 0.25))
    lengths = [seconds for seconds in LENGTHS if seconds <= SHORT * usual]
    if not (run.spec.finds_person and lengths and any(any(own.radius) for own in calibrations.values())):
        return calibrations
    import safetensors.torch

    from thinslice.runs.protocol import scores_by_set

    most = int(np.clip(SLICED_SHARE * len(data.items), FEWEST_SLICED, MOST_SLICED))
    sample = _sample(data, most, lambda item: item.seconds >= usual)
    said = _transcripts(data.take(sample), prepare)
    cut = ((p, _slice(data.corpus.clips[p], data.items[p], seconds)) for seconds in lengths for p in sample)
    copies = [(p, _with_words(clip, said.get(data.items[p].id, Row()))) for p, clip in cut]
    slices = _prepared(data, copies, run.spec.extractors, prepare)
    state, wholes = run.spec.learner.load(safetensors.torch.load(run.weights())), data.take(sample)
    parts, whole = (
        scores_by_set(run.spec, state, Examples(own.locations, MEMORY), np.arange(len(own.items)))
        for own in (slices, wholes)
    )
    originals = [wholes.ids.index(own) for own in slices.ids]
    spans = np.array([clip.segments[0].end - clip.segments[0].start for clip in slices.corpus.clips])
    nearest = np.abs(spans[:, None] - lengths).argmin(1)
    return {
        name: own.widened({seconds: differences[nearest == n] for n, seconds in enumerate(lengths)}, usual)
        for name, own in calibrations.items()
        for differences in [parts[name] - whole[name][originals]]
    }
