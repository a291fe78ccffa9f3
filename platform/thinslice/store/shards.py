"""Feature shards: Parquet files with one row for each clip. `docs/storage.md` describes the columns."""

import base64
import binascii
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from thinslice import files, s3
from thinslice.errors import Damaged
from thinslice.features.extractor import Row
from thinslice.notes import Code, Note, worded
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
        ("codes", pa.string()),
        ("language", pa.string()),
        ("sound_hash", pa.string()),
        ("speaks_at", pa.float64()),
        ("text", pa.string()),
        ("dtype", pa.string()),
        ("width", pa.int32()),
        ("values", pa.large_binary()),
        ("summary", pa.list_(pa.float32())),
        ("times", pa.list_(pa.float64())),
        ("images", pa.list_(pa.large_binary())),
    ],
    metadata={"thinslice_format": str(FORMAT)},
)
FACTS = ["seconds", "problem", "note", "codes", "language", "sound_hash", "speaks_at"]
INDEXED = ["key", "clip", *FACTS]
INDEX = b"thinslice_index"  # a copy of those columns in the footer, which one request to S3 brings


class Entry(NamedTuple):
    """Where a row is stored, and the row without its data."""

    shard: str
    group: int
    clip: str
    facts: Row
    format: int = FORMAT

    @property
    def is_reusable(self) -> bool:
        """Format 1 stored transient failures too, and called a file silent if just its first track was."""
        return self.format > 1 or not self.facts.problem


def write_shard(folder: str, rows: Mapping[str, Row], clips: Mapping[str, str], name: str = "") -> int:
    """Store rows by key, and return the bytes written. The keys name the file, so a repeated task replaces it."""
    records = [{"key": key, "clip": clips[key], **_record(row)} for key, row in rows.items()]
    table, buffer = pa.Table.from_pylist(records, SCHEMA), pa.BufferOutputStream()
    with pq.ParquetWriter(
        buffer,
        SCHEMA,
        compression="none",  # half-precision numbers and JPEG hardly shrink
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        writer.write_table(table, row_group_size=max(1, GROUP_BYTES // max(row.size for row in rows.values())))
        index = json.dumps(table.select(INDEXED).to_pylist()).encode()
        writer.add_key_value_metadata({INDEX: base64.b64encode(zlib.compress(index))})  # zlib's has a checksum
    content = buffer.getvalue()
    files.write(name or f"{folder}/{files.digest(sorted(rows))}.parquet", memoryview(content))
    return content.size


def _record(row: Row) -> dict[str, Any]:
    record = vars(row) | {
        "problem": worded([row.problem]),
        "unreadable": row.has(Code.UNREADABLE),
        "note": worded(row.notes),
        "codes": json.dumps([note and [note.code.name, note.values] for note in (row.problem, *row.notes)]),
        "times": None if row.times is None else row.times.ravel(),
    }
    if row.values is not None:
        record |= {"dtype": row.values.dtype.name, "width": row.values.shape[1], "values": row.values.tobytes()}
    return record


def _facts(record: dict[str, Any]) -> Row:
    """A row without its data."""
    if "codes" in record:
        problem, *notes = (note and Note(Code[note[0]], note[1]) for note in json.loads(record["codes"]))
    else:
        problem, note = (Code.FORMAT_1(text=record[name]) if record[name] else None for name in ("problem", "note"))
        notes = [note] if note else []
    rest = {name: record[name] for name in ("language", "sound_hash", "speaks_at") if name in record}
    return Row(record["seconds"], problem, notes, **rest)


@contextmanager
def _open(shard: str) -> Iterator[pq.ParquetFile]:
    with files.open_input(shard) as stream:
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=files.is_remote(shard))
            check_format(_format(file), FORMAT, shard)
            yield file
        except (FileNotFoundError, PermissionError):
            raise
        except (pa.ArrowInvalid, OSError, zlib.error, binascii.Error) as error:
            remedy = "Delete it, and its clips will be preprocessed again."
            raise Damaged(f"The shard {shard} is damaged ({error}). {remedy}") from None


def _format(file: pq.ParquetFile) -> int:
    return int((file.schema_arrow.metadata or {}).get(b"thinslice_format", 0))


@s3.retry
def _entries(shard: str) -> dict[str, Entry]:
    with _open(shard) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        index, version = (file.metadata.metadata or {}).get(INDEX), _format(file)
        if index:
            records = json.loads(zlib.decompress(base64.b64decode(index)))
        else:
            records = file.read(INDEXED, use_threads=False).to_pylist()
    groups = np.repeat(np.arange(len(sizes)), sizes).tolist()
    return {
        record["key"]: Entry(shard, group, record["clip"], _facts(record), version)
        for record, group in zip(records, groups, strict=True)
    }


def shards_in(folder: str) -> list[str]:
    return [place for place in files.listing(folder) if place.endswith(".parquet")]


def read_index(folder: str) -> dict[str, Entry]:
    """Every row of a feature's folder that can be reused, by key."""
    with ThreadPoolExecutor(16 if files.is_remote(folder) else 1) as pool:
        shards = pool.map(_entries, shards_in(folder))
        return {key: entry for entries in shards for key, entry in entries.items() if entry.is_reusable}


@s3.retry
def read_rows(shard: str, groups: Sequence[int] | None = None) -> dict[str, Row]:
    with _open(shard) as file:
        table = file.read_row_groups(range(file.num_row_groups) if groups is None else groups, use_threads=False)
    lists, rows = {name: table[name] for name in ("summary", "times") if name in table.column_names}, {}
    for position, record in enumerate(table.drop_columns(list(lists)).to_pylist()):
        row = rows[record["key"]] = _facts(record)
        arrays = {name: own[position].values.to_numpy().copy() for name, own in lists.items() if own[position].is_valid}
        row.text, row.images, row.summary = record["text"], record["images"], arrays.get("summary")
        if "times" in arrays:
            row.times = arrays["times"].reshape(-1, 2)
        if record["values"] is not None:
            row.values = np.frombuffer(record["values"], record["dtype"]).reshape(-1, record["width"])
    return rows


def fetch(entries: Mapping[str, Entry]) -> Iterable[tuple[str, Row]]:
    """The whole rows of these entries, reading each shard once."""
    groups: dict[str, set[int]] = {}
    for entry in entries.values():
        groups.setdefault(entry.shard, set()).add(entry.group)
    for shard, wanted in groups.items():
        yield from ((key, row) for key, row in read_rows(shard, sorted(wanted)).items() if key in entries)


def remove_rows(folder: str, unwanted: Callable[[str, Entry], bool], *, dry_run: bool = False) -> int:
    """Rewrite each shard without the rows for which `unwanted(key, entry)` holds, and count them."""
    removed = 0
    for shard in shards_in(folder):
        entries = _entries(shard)
        kept = {key: entry.clip for key, entry in entries.items() if not unwanted(key, entry)}
        removed += len(entries) - len(kept)
        if dry_run or len(kept) == len(entries):
            continue
        if kept := {key: clip for key, clip in kept.items() if entries[key].is_reusable}:
            write_shard(folder, {key: row for key, row in read_rows(shard).items() if key in kept}, kept, name=shard)
        else:
            files.delete(shard)
    return removed
