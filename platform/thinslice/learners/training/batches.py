"""Examples to batches."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image

from thinslice.features.extractor import Example, Row
from thinslice.models.batch import Batch, Packed
from thinslice.models.encoders import FACE_PIXELS
from thinslice.models.network import Network

CHARACTERS_A_SECOND = 30  # twice the pace of speech: a bound for a transcript that comes with no length
AHEAD = 4


def raw_seconds(example: Example) -> float:
    """How much a network must work through. A frozen encoder's states are few, however long the clip."""
    lengths = (row.seconds or len(row.text) / CHARACTERS_A_SECOND for row in example.values() if row.summary is None)
    return max(lengths, default=0.0)


def passages(example: Example, longest: float) -> list[Example]:
    """A long clip in equal parts. Training takes one of them in each epoch; a score is their mean."""
    count = math.ceil(raw_seconds(example) / longest)
    if count <= 1:
        return [example]
    parts = [{name: _part(row, part, count) for name, row in example.items()} for part in range(count)]
    kept = ({name: row for name, row in part.items() if row} for part in parts)
    return [part for part in kept if part] or [example]


def _part(row: Row, part: int, count: int) -> Row | None:
    def span(length: int) -> slice:
        return slice(part * length // count, (part + 1) * length // count)

    if row.summary is not None:
        return row
    values = None if row.values is None else row.values[span(len(row.values))]
    images, text = row.images[span(len(row.images))], row.text[span(len(row.text))].strip()
    if not (images or text or (values is not None and len(values) >= 4)):
        return None
    return dataclasses.replace(row, seconds=row.seconds / count, values=values, images=images, text=text)


def collate(examples: Sequence[Example], network: Network, labels: np.ndarray | None = None) -> Batch:
    streams = {}
    for name in sorted({name for example in examples for name in example}):
        arrays = [_steps(name, example[name], network) if name in example else None for example in examples]
        values = np.concatenate([array for array in arrays if array is not None])
        streams[name] = Packed(torch.from_numpy(values), [0 if array is None else len(array) for array in arrays])
    return Batch(streams, torch.zeros(len(examples), 1) if labels is None else torch.from_numpy(labels).float())


def _steps(name: str, row: Row, network: Network) -> np.ndarray:
    if row.values is not None:
        return row.values
    if row.images:
        # `Image.open` would parse each header in Python, and keep other threads from decoding meanwhile.
        faces = (Image.frombytes("RGB", (FACE_PIXELS,) * 2, one, "jpeg", "RGB", "") for one in row.images)
        return np.stack(list(map(np.asarray, faces)))
    return np.array(network.tokenize(name, row.text), np.int64)


def shuffled_batches(count: int, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """An epoch's batches, which are the same on any number of workers. A last clip alone joins the batch before."""
    order = random.permutation(count)
    return np.split(order, range(size, count - (size > 1), size))


def prefetched[T, U](make: Callable[[T], U], items: Iterable[T], threads: int = 1) -> Iterator[U]:
    """`map`, working a few items ahead in other threads."""
    with ThreadPoolExecutor(threads) as pool:
        coming: deque[Future[U]] = deque()
        for item in items:
            coming.append(pool.submit(make, item))
            if len(coming) > AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
