"""Clips' features by position: from memory as far as they fit, and streamed from the shards beyond that."""

from collections.abc import Iterable, Sequence

from thinslice.features.extractor import Example, Row
from thinslice.store.shards import Entry, read_rows

Location = dict[str, tuple[str, Entry]]  # a clip's key and entry, for each input that it has
MEMORY = 2e9  # bytes, for a pass that scores clips
Kept = dict[tuple[str, str], Row]  # by shard and key


class Examples(Sequence[Example]):
    def __init__(self, locations: list[Location], memory: float = 0, kept: Kept | None = None) -> None:
        self.locations, self.free = locations, memory
        self.wanted = {(entry.shard, key) for location in locations for key, entry in location.values()}
        self.unread: dict[str, set[int]] = {}  # row groups, by shard. While memory is free, they are read together.
        for _, entry in (pair for location in locations for pair in location.values()) if memory else ():
            self.unread.setdefault(entry.shard, set()).add(entry.group)
        self.kept = {} if kept is None else kept
        self.last: dict[str, dict[str, Row]] = {}  # the row group just read: a walk in order needs it again

    @classmethod
    def holding(cls, examples: Sequence[Example]) -> "Examples":
        """Examples that are in memory alone."""
        locations = [{name: (str(id(row)), Entry("", 0, "", row)) for name, row in one.items()} for one in examples]
        return cls(locations, kept={("", str(id(row))): row for one in examples for row in one.values()})

    @property
    def streaming(self) -> bool:
        return not self.wanted <= self.kept.keys()

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, position: int) -> Example:  # type: ignore[override]
        return {name: self.row(position, name) for name in self.locations[position]}

    def some(self, position: int, names: Iterable[str]) -> Example:
        return {name: self.row(position, name) for name in names if name in self.locations[position]}

    def row(self, position: int, name: str) -> Row:
        key, entry = self.locations[position][name]
        if row := self.kept.get((entry.shard, key)) or self.last.get(name, {}).get(key):
            return row
        rows = self.last[name] = read_rows(entry.shard, sorted(self.unread.pop(entry.shard, {entry.group})))
        for other, row in rows.items():
            if (entry.shard, other) not in self.wanted or (entry.shard, other) in self.kept:
                continue
            if row.size <= self.free:
                self.kept[entry.shard, other] = row
                self.free -= row.size
            else:
                self.unread.clear()
        return rows[key]

    def fill(self) -> None:
        """Read now as much as fits, so that several trials can share it."""
        for position in range(len(self)):
            if sum(row.size for row in self[position].values()) > self.free:
                break
