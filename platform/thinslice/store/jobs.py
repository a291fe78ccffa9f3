"""The unit of preprocessing: a few clips in, one shard for each missing feature out."""

from collections.abc import Iterable
from dataclasses import dataclass

from thinslice.features.extract import Decoded, Order, decode_all, encode
from thinslice.features.spec import MODALITY, Extraction, Row
from thinslice.store.home import Home
from thinslice.store.shards import write_shard


@dataclass(frozen=True)
class Job:
    home: Home
    extraction: Extraction
    orders: list[Order]
    keys: list[dict[str, str]]  # for each order, by modality
    clips: list[str]  # their ids

    def decode(self) -> Iterable[Decoded]:
        return decode_all(self.extraction, self.orders)

    def finish(self, decoded: Iterable[Decoded]) -> int:
        """Encode and store. Return the bytes written."""
        shards: dict[str, dict[str, Row]] = {}
        owners = {}
        for order, recording, keys, clip in zip(self.orders, decoded, self.keys, self.clips, strict=True):
            for feature, row in encode(self.extraction, order, recording).items():
                shards.setdefault(feature, {})[keys[MODALITY[feature]]] = row
                owners[keys[MODALITY[feature]]] = clip
        folders = {feature: self.home.features(self.extraction.folder(feature)) for feature in shards}
        return sum(write_shard(folders[feature], rows, owners) for feature, rows in shards.items())
