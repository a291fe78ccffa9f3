"""Altered copies of some training clips. Degraded ones teach a model what to ignore."""

import dataclasses
from collections.abc import Callable, Sequence

from thinslice.corpus.clips import Clip, Corpus
from thinslice.features.extractor import Extractor
from thinslice.store.dataset import Dataset, Item

Prepare = Callable[[Corpus, dict[str, Extractor]], Dataset]


def sample_of(data: Dataset, most: int, wanted: Callable[[Item], bool]) -> list[int]:
    """By their ids, which are hashes, so that nearly the same clips are taken when a corpus grows."""
    positions = {item.id: position for position, item in enumerate(data.items) if wanted(item)}
    return [positions[own] for own in sorted(positions)[:most]]


def prepare_copies(
    data: Dataset, copies: Sequence[tuple[int, Clip]], extractors: dict[str, Extractor], prepare: Prepare
) -> Dataset:
    """`copies` pairs the position of each original with its copy."""
    clips = [dataclasses.replace(clip, copy_of=data.items[position].id) for position, clip in copies]
    corpus = dataclasses.replace(data.corpus.take([position for position, _ in copies]), clips=clips)
    return prepare(corpus, extractors)


def with_degraded_copies(data: Dataset, most: int, prepare: Prepare) -> Dataset:
    """The `data` with a copy of at `most` so many clips, or a quarter, in a frozen encoder's inputs of the sound."""
    frozen = {name: own for name, own in data.extractors.items() if own.uses_encoder and own.person}
    of_sound = {name: own for name, own in frozen.items() if own.modality == "audio"}
    most = min(most, len(data.items) // 4)
    if not (sample := sample_of(data, most, lambda item: not item.location.keys().isdisjoint(of_sound))):
        return data
    copies = [(position, dataclasses.replace(data.corpus.clips[position], degraded=True)) for position in sample]
    items = prepare_copies(data, copies, of_sound, prepare).items
    return dataclasses.replace(data, degraded={own.id: own.location for own in items})
