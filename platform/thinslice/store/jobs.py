"""The unit of preprocessing: a few clips in, one shard for each missing feature out."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from thinslice.corpus.paths import AUDIO_SUFFIXES
from thinslice.features.decoding import Decoded, Order
from thinslice.features.extract import decode_all, encode, required_by
from thinslice.features.extractor import Extractor, Row, detector_of
from thinslice.notes import Code
from thinslice.store.home import Home
from thinslice.store.migration import folder_of
from thinslice.store.people import Identified
from thinslice.store.shards import Entry, fetch, write_shard

CLIPS_A_JOB = 32
BYTES_A_JOB = 200_000_000
FEWEST_JOBS = 16
AUDIO_BYTES_A_SECOND, VIDEO_BYTES_A_SECOND = 16_000, 60_000

Indexes = dict[Extractor, dict[str, Entry]]  # each one's rows, by key


class Work[T](Protocol):
    """A job in two steps, so that CPUs can decode what a GPU encodes."""

    @property
    def orders(self) -> list[Order]: ...

    def decode(self) -> Iterable[Decoded]: ...

    def finish(self, decoded: Iterable[Decoded]) -> T: ...


@dataclass(frozen=True)
class Finished:
    size: int  # bytes written
    failed: Indexes  # transient failures, which are not stored


@dataclass(frozen=True)
class Job:
    home: Home
    clips: list[Identified]
    orders: list[Order]

    @property
    def cost(self) -> float:
        """CPU seconds, guessed from the files' sizes."""
        total = 0.0
        for own, order in zip(self.clips, self.orders, strict=True):
            rate = AUDIO_BYTES_A_SECOND if own.clip.file.lower().endswith(AUDIO_SUFFIXES) else VIDEO_BYTES_A_SECOND
            seconds = min(max(1.0, own.size / rate), sum(end - start for start, end in own.clip.segments))
            total += seconds * sum(
                one.cost for one in order.extractors if one.modality != "text" or not own.clip.transcript
            )
        return total

    def decode(self) -> Iterable[Decoded]:
        return decode_all(self.orders)

    def finish(self, decoded: Iterable[Decoded]) -> Finished:
        """Encode and store."""
        shards: dict[Extractor, dict[str, Row]] = {}
        failed: Indexes = {}
        for own, order, recording in zip(self.clips, self.orders, decoded, strict=True):
            for extractor, row in encode(order, recording).items():
                key = own.keys[extractor.modality]
                if row.has(Code.TRANSIENT):
                    failed.setdefault(extractor, {})[key] = Entry("", 0, own.id, row)
                else:
                    shards.setdefault(extractor, {})[key] = row
        owners = {key: own.id for own in reversed(self.clips) for key in own.keys.values()}
        copies = bool(self.clips[0].clip.copy_of)
        sizes = [write_shard(self.home.features(folder_of(own, copies)), rows, owners) for own, rows in shards.items()]
        return Finished(sum(sizes), failed)


def missing_work(home: Home, clips: list[Identified], indexes: Indexes) -> list[Job]:
    """The jobs that make the rows which the `indexes` lack. Of clips that share a row, the first is asked for it."""
    lacking, asked = [], set()
    for own in clips:
        rows = ((extractor, own.keys[extractor.modality]) for extractor in indexes)
        if missing := [row for row in rows if row[1] not in indexes[row[0]] and row not in asked]:
            asked.update(missing)
            lacking.append((own, missing))
    needs = [
        {(one, own.keys[one.modality]) for extractor, _ in missing for one in required_by(extractor)} - set(missing)
        for own, missing in lacking
    ]
    required = set().union(*needs)
    stored = {
        extractor: dict(fetch({key: entry for key, entry in index.items() if (extractor, key) in required}))
        for extractor, index in indexes.items()
    }
    orders = [
        Order(
            own.clip,
            [extractor for extractor, _ in missing],
            {one: row for one, key in needed if (row := stored[one].get(key))},
            detector_of(indexes),
        )
        for (own, missing), needed in zip(lacking, needs, strict=True)
    ]
    groups = _grouped([own.size for own, _ in lacking])
    return [Job(home, [lacking[n][0] for n in group], [orders[n] for n in group]) for group in groups]


def _grouped(sizes: list[int]) -> list[list[int]]:
    """Jobs small enough to lose little to a kill.

    The first are smaller, so that progress soon has a figure, and so are the last, to keep every worker busy.
    """
    shares = 2 * (os.cpu_count() or 1)
    most = min(CLIPS_A_JOB, math.ceil(len(sizes) / FEWEST_JOBS))
    groups: list[list[int]] = []
    load = 0
    for position, size in enumerate(sizes):
        full = min(most, position / 2, (len(sizes) - position) / shares)
        if not groups or len(groups[-1]) >= full or load + size > BYTES_A_JOB:
            groups.append([])
            load = 0
        groups[-1].append(position)
        load += size
    return groups
