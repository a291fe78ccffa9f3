"""The unit of preprocessing: a few clips in, one shard for each missing feature out."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

from thinslice.corpus.clips import Clip
from thinslice.features.extract import Decoded, Order, decode_all, encode
from thinslice.features.spec import MODALITY, Extraction, Row
from thinslice.store.home import Home
from thinslice.store.shards import Entry, fetch, write_shard

CLIPS_A_JOB = 32
BYTES_A_JOB = 200_000_000
FEWEST_JOBS = 16

Indexes = dict[str, dict[str, Entry]]  # by feature, then by key


@dataclass(frozen=True)
class Job:
    home: Home
    extraction: Extraction
    orders: list[Order]
    keys: list[dict[str, str]]  # for each order, by modality
    clips: list[str]  # their ids

    def decode(self) -> Iterable[Decoded]:
        return decode_all(self.extraction, self.orders)

    def finish(self, decoded: Iterable[Decoded]) -> "Finished":
        """Encode and store."""
        shards: dict[str, dict[str, Row]] = {}
        owners, failed = {}, {}
        for order, recording, keys, clip in zip(self.orders, decoded, self.keys, self.clips, strict=True):
            for feature, row in encode(self.extraction, order, recording).items():
                key = keys[MODALITY[feature]]
                if row.transient:
                    failed[feature, key] = Entry("", 0, clip, row)
                else:
                    shards.setdefault(feature, {})[key], owners[key] = row, clip
        folders = {feature: self.home.features(self.extraction.folder(feature)) for feature in shards}
        return Finished(sum(write_shard(folders[feature], rows, owners) for feature, rows in shards.items()), failed)


@dataclass(frozen=True)
class Finished:
    size: int  # bytes written
    failed: dict[tuple[str, str], Entry]  # transient failures, which are not stored, by feature and key


def missing_work(
    home: Home,
    extraction: Extraction,
    clips: dict[int, Clip],
    keys: dict[int, dict[str, str]],
    ids: dict[int, str],
    sizes: dict[str, int],
    indexes: Indexes,
) -> list[Job]:
    """The jobs that make what the indexes lack. `clips`, `keys` and `ids` go by position, and `sizes` by file."""
    orders = _orders(clips, keys, indexes)
    return [
        Job(home, extraction, [orders[p] for p in group], [keys[p] for p in group], [ids[p] for p in group])
        for group in _grouped(list(orders), [sizes[order.clip.file] for order in orders.values()])
    ]


def _orders(clips: dict[int, Clip], keys: dict[int, dict[str, str]], indexes: Indexes) -> dict[int, Order]:
    """What each clip lacks. Of clips with the same content, the first is asked for it."""
    wanted, promised = {}, set()
    for position in clips:
        rows = [(feature, keys[position][MODALITY[feature]]) for feature in indexes]
        if missing := [
            (feature, key) for feature, key in rows if key not in indexes[feature] and (feature, key) not in promised
        ]:
            promised.update(missing)
            wanted[position] = tuple(feature for feature, _ in missing)
    stored = indexes.get("transcript", {})
    reused = [keys[position]["text"] for position, features in wanted.items() if "text_states" in features]
    transcripts = dict(fetch({key: stored[key] for key in reused if key in stored}))
    return {
        position: Order(clips[position], features, transcripts.get(keys[position].get("text", "")))
        for position, features in wanted.items()
    }


def _grouped(positions: list[int], sizes: list[int]) -> list[list[int]]:
    """Jobs small enough to lose little to a kill. The last are smaller still, to keep every worker busy to the end."""
    shares = 2 * (os.cpu_count() or 1)
    most = min(CLIPS_A_JOB, math.ceil(len(positions) / FEWEST_JOBS))
    groups: list[list[int]] = []
    load = 0
    for done, (position, size) in enumerate(zip(positions, sizes, strict=True)):
        if not groups or len(groups[-1]) >= min(most, (len(positions) - done) / shares) or load + size > BYTES_A_JOB:
            groups.append([])
            load = 0
        groups[-1].append(position)
        load += size
    return groups
