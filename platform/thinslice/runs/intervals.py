"""The final model's intervals, which slices of some training clips widen for short clips."""

import dataclasses

import numpy as np

from thinslice.analysis.calibration import SHORT, Calibration
from thinslice.analysis.heldout import HeldOut
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Row
from thinslice.runs.copies import Prepare, prepare_copies, sample_of
from thinslice.runs.run import Run
from thinslice.runs.slicing import slice_of
from thinslice.store.dataset import Dataset
from thinslice.store.examples import MEMORY, Examples

FEWEST_SLICED, SLICED_SHARE, MOST_SLICED = 12, 1 / 6, 24
LENGTHS = (1.0, 2.0, 5.0, 15.0, 60.0)  # seconds


def _transcripts(data: Dataset, prepare: Prepare) -> dict[str, Row]:
    """The stored ones, by clip id."""
    if not (transcript := next((own.requires for own in data.extractors.values() if own.requires), None)):
        return {}
    found = prepare(data.corpus, {"words": transcript})
    return {clip: own["words"] for clip, own in zip(found.ids, Examples(found.locations), strict=True)}


def _with_words(clip: Clip, whole: Row) -> Clip:
    """A slice with its words from the `whole` clip's transcript. That spares Whisper a pass."""
    (start, end), times = clip.segments[0], [] if whole.times is None else whole.times.mean(1)
    words = [word for word, time in zip(whole.text.split(), times, strict=False) if start <= time < end]
    return dataclasses.replace(clip, transcript=" ".join(words), language=whole.language) if words else clip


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
    sample = sample_of(data, most, lambda item: item.seconds >= usual)
    transcripts = _transcripts(data.take(sample), prepare)
    cut = ((p, slice_of(data.corpus.clips[p], data.items[p], seconds)) for seconds in lengths for p in sample)
    copies = [(p, _with_words(clip, transcripts.get(data.items[p].id, Row()))) for p, clip in cut]
    slices = prepare_copies(data, copies, run.spec.extractors, prepare)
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
