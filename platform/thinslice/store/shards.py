"""Feature shards: Parquet files with one row for each clip. `docs/storage.md` describes the columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from thinslice import files
from thinslice.errors import Damaged
from thinslice.features.spec import Row
from thinslice.store.home import check_format

FORMAT = 2
GROUP_BYTES = 1 << 18  # a row group is the least that can be read, so streaming wants them small
SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("clip", pa.string()),
        ("seconds", pa.float64()),
        ("problem", pa.string()),
        ("unreadable", pa.bool_()),
        ("note", pa.string()),
        ("language", pa.string()),
        ("sound_hash", pa.string()),
        ("text", pa.string()),
        ("dtype", pa.string()),
        ("width", pa.int32()),
        ("values", pa.large_binary()),
        ("summary", pa.list_(pa.float32())),
        ("images", pa.list_(pa.large_binary())),
    ],
    metadata={"thinslice_format": str(FORMAT)},
)
FACTS = ["seconds", "problem", "unreadable", "note", "language", "sound_hash"]


class Entry(NamedTuple):
    """Where a row is stored, and the row without its data."""

    shard: str
    group: int
    clip: str
    facts: Row
    format: int = FORMAT

    @property
    def is_reusable(self) -> bool:
        """Format 1 stored passing failures too, and took a file whose first track is silent for silent."""
        return self.format > 1 or not self.facts.problem


def write_shard(folder: str, rows: Mapping[str, Row], clips: Mapping[str, str], name: str = "") -> int:
    """Store rows by key, and return the bytes written. The keys name the file, so a repeated task replaces it."""
    records = [
        {"key": key, "clip": clips[key], "text": row.text, "summary": row.summary, "images": row.images}
        | {fact: getattr(row, fact) for fact in FACTS}
        | ({} if row.values is None else _array_columns(row.values))
        for key, row in rows.items()
    ]
    buffer = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(records, SCHEMA),
        buffer,
        row_group_size=max(1, GROUP_BYTES // max(row.size for row in rows.values())),
        compression="none",  # half-precision numbers and JPEG hardly shrink
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    content = buffer.getvalue()
    files.write(name or f"{folder}/{files.digest(sorted(rows))}.parquet", memoryview(content))
    return content.size


def _array_columns(values: np.ndarray) -> dict[str, object]:
    return {"dtype": values.dtype.name, "width": values.shape[1], "values": values.tobytes()}


@contextmanager
def _open(shard: str) -> Iterator[pq.ParquetFile]:
    with files.open_input(shard) as stream:
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            check_format(_format(file), FORMAT, shard)
            yield file
        except (pa.ArrowInvalid, OSError) as error:
            if "AWS Error" in str(error):
                raise
            remedy = "Delete it, and its clips will be preprocessed again."
            raise Damaged(f"The shard {shard} is damaged ({error}). {remedy}") from None


def _format(file: pq.ParquetFile) -> int:
    return int((file.schema_arrow.metadata or {}).get(b"thinslice_format", 0))


@files.patient
def _entries(shard: str) -> dict[str, Entry]:
    with _open(shard) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        records, version = file.read(["key", "clip", *FACTS], use_threads=False).to_pylist(), _format(file)
    groups = np.repeat(np.arange(len(sizes)), sizes).tolist()
    return {
        record.pop("key"): Entry(shard, group, record.pop("clip"), Row(**record), version)
        for record, group in zip(records, groups, strict=True)
    }


def shards_in(folder: str) -> list[str]:
    return [place for place in files.listing(folder) if place.endswith(".parquet")]


def read_index(folder: str) -> dict[str, Entry]:
    """Every row of a feature's folder that can be reused, by key."""
    with ThreadPoolExecutor(16 if files.is_remote(folder) else 1) as pool:
        shards = pool.map(_entries, shards_in(folder))
        return {key: entry for entries in shards for key, entry in entries.items() if entry.is_reusable}


@files.patient
def read_rows(shard: str, groups: Sequence[int] | None = None) -> dict[str, Row]:
    with _open(shard) as file:
        table = file.read_row_groups(range(file.num_row_groups) if groups is None else groups, use_threads=False)
    records = table.drop_columns(["clip", "summary"]).to_pylist()
    rows = {}
    for record, summary in zip(records, table["summary"], strict=True):
        key, dtype, width, values = (record.pop(column) for column in ("key", "dtype", "width", "values"))
        rows[key] = Row(
            **record,
            values=None if values is None else np.frombuffer(values, dtype).reshape(-1, width),
            summary=summary.values.to_numpy().copy() if summary.is_valid else None,
        )
    return rows


def fetch(entries: Mapping[str, Entry]) -> Iterable[tuple[str, Row]]:
    """The whole rows of these entries, reading each shard once."""
    groups: dict[str, set[int]] = {}
    for entry in entries.values():
        groups.setdefault(entry.shard, set()).add(entry.group)
    for shard, wanted in groups.items():
        yield from ((key, row) for key, row in read_rows(shard, sorted(wanted)).items() if key in entries)


def remove_rows(folder: str, doomed: Callable[[str, Entry], bool], *, dry_run: bool = False) -> int:
    """Rewrite each shard without the rows that are doomed, and count them."""
    removed = 0
    for shard in shards_in(folder):
        entries = _entries(shard)
        kept = {key: entry.clip for key, entry in entries.items() if not doomed(key, entry)}
        removed += len(entries) - len(kept)
        if dry_run or len(kept) == len(entries):
            continue
        if kept := {key: clip for key, clip in kept.items() if entries[key].is_reusable}:
            write_shard(folder, {key: row for key, row in read_rows(shard).items() if key in kept}, kept, name=shard)
        else:
            files.delete(shard)
    return removed
