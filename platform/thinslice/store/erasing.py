"""Delete what a home holds about one person: feature rows, rows of tables, working folders, and pages with faces."""

import csv
import io
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from thinslice import files
from thinslice.corpus.clips import FEWEST_IN_GROUP
from thinslice.errors import Damaged, Failure
from thinslice.store import people
from thinslice.store.home import EXPLANATIONS, HELD_OUT, Home
from thinslice.store.shards import Entry, remove_rows

TABLES = ("predictions.csv", "selection.csv", "rejects.csv", "clips.csv")
FORGOTTEN_MEANWHILE = "Someone was forgotten while this ran. Run the command again, and it goes on without them."

Record = dict[str, str]


@dataclass(frozen=True)
class Erasure:
    """What stands for one person in a home."""

    mark: str
    clips: set[str]  # theirs, and those of the same files that are filed under nobody
    keys: set[str]  # of the rows that those clips read, whichever clip they were made for
    sharing: set[str]  # clips that share a row with those. Their altered copies have keys that are not recorded
    untraceable: bool  # format 1 did not record the files and keys of their passages, so none of its rows can stay

    @classmethod
    def of(cls, person: people.Person, log: dict[str, people.Known]) -> "Erasure":
        whole = set(map(people.whole_file_id, person.files))
        unnamed = {
            clip for clip, known in log.items() if not known.number and (clip in whole or known.files & person.files)
        }
        clips = person.clips | unnamed
        untraceable = any(log[clip].from_format_1 for clip in person.clips - whole)
        keys = {key for clip in clips for key in log[clip].keys}
        # A clip that shares a row has the same sound or picture, so its other rows may hold the person too.
        sharing = {clip for clip, known in log.items() if not keys.isdisjoint(known.keys)}
        return cls(person.mark, clips, {key for clip in sharing for key in log[clip].keys}, sharing, untraceable)

    def has_row(self, key: str, entry: Entry) -> bool:
        is_theirs = entry.clip in self.clips or entry.clip in self.sharing or key in self.keys
        return is_theirs or (self.untraceable and entry.format == 1)

    def has_record(self, record: Record) -> bool:
        name = record.get("person", "").removeprefix("'") or record.get("file", "").removeprefix("./")
        return record.get("clip") in self.clips or people.mark(name) == self.mark


@dataclass(frozen=True)
class Erased:
    feature_rows: dict[str, int]  # by folder
    table_rows: int
    working_folders: int
    contact_sheets: int


def erase(home: Home, erasure: Erasure, dry_run: bool = False) -> Erased:
    """Delete it all, or with `dry_run` only count it."""
    rows = {
        posixpath.basename(folder): remove_rows(folder, erasure.has_row, dry_run=dry_run)
        for folder in files.listing(home.features(), folders=True)
    }
    runs, lists = files.listing(home.run(), folders=True), files.listing(home.path("corpora"), deep=True)
    work = [f"{run}/work" for run in runs if _may_hold(f"{run}/work", erasure.clips)]
    # MLflow's copies are rewritten in place too, for a registry that has been deleted or is away.
    reports = [place for run in runs for place in files.listing(f"{run}/report")]
    reports += files.listing(home.path("artifacts"), deep=True)
    lines = sum(erase_from_report(place, erasure.has_record, dry_run) for place in (*reports, *lists))
    sheets = [place for place in lists if place.endswith("/faces.html")] + files.listing(home.path(EXPLANATIONS))
    if not dry_run:
        for place in (*work, *sheets, *(lists if erasure.untraceable else ())):
            files.delete(place)
        people.erase_labels(home, erasure.clips)
        files.delete_drafts(home.root)
    return Erased({folder: number for folder, number in rows.items() if number}, lines, len(work), len(sheets))


def _may_hold(work: str, clips: set[str]) -> bool:
    """A working folder lists its clips first of all, so one without the list was written to after its deletion."""
    try:
        return bool(clips.intersection(files.read_json(f"{work}/clips.json", kind=list)))
    except (FileNotFoundError, Damaged):
        return bool(files.listing(work, deep=True))


def erase_from_report(place: str, is_theirs: Callable[[Record], bool], dry_run: bool = False) -> int:
    """Take a person out of one file of a report or a list, and count the rows.

    Release 0.1.0 gave figures for groups of any size, such as one e-mail address. Those go too, whoever is in them.
    """
    name = posixpath.basename(place)
    if name == "report.html" and not dry_run:
        page = files.read(place)
        row = rb'<tr class=" small">\s*(?:<td>[^<]*</td>){3}<td>[1-%d]</td>.*?</tr>' % (FEWEST_IN_GROUP - 1)
        if (shorter := re.sub(row, b"", page, flags=re.DOTALL)) != page:
            files.write(place, shorter)
    if name == HELD_OUT:
        return _remove_held_out(place, is_theirs, dry_run)
    if name == "groups.csv":
        return _remove_records(place, lambda record: int(record["people"]) < FEWEST_IN_GROUP, dry_run)
    return _remove_records(place, is_theirs, dry_run) if name in TABLES else 0


def _remove_held_out(place: str, unwanted: Callable[[Record], bool], dry_run: bool) -> int:
    table = pq.read_table(pa.BufferReader(files.read(place)))
    records = table.select(["file", "person", "clip"]).to_pylist()
    kept = table.filter(pa.array([not unwanted(record) for record in records], pa.bool_()))
    if len(kept) < len(table) and not dry_run:
        pq.write_table(kept, buffer := io.BytesIO())
        files.write(place, buffer.getvalue())
    return len(table) - len(kept)


def labels_of(home: Home, log: dict[str, people.Known], clips: set[str]) -> list[str]:
    """The names of these clips' files. The log of format 1 has none, so lists and reports are searched for those."""
    labels = {clip: log[clip].label for clip in clips}
    places = (
        []
        if all(labels.values())
        else [*files.listing(home.run(), deep=True), *files.listing(home.path("corpora"), deep=True)]
    )
    for place in (place for place in places if place.endswith(TABLES)):
        labels |= {
            one["clip"]: one["file"] for one in _reader(place) if "file" in one and labels.get(one["clip"]) == ""
        }
    return sorted(filter(None, labels.values()))


def _reader(place: str) -> "csv.DictReader[str]":
    text = files.read(place).decode("utf-8-sig", "replace")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)  # a spreadsheet may have saved it anew
    return csv.DictReader(io.StringIO(text, newline=""), restval="0", delimiter=delimiter)


def _remove_records(place: str, unwanted: Callable[[Record], bool], dry_run: bool) -> int:
    records = list(reader := _reader(place))
    kept = [record for record in records if not unwanted(record)]
    if len(kept) < len(records) and not dry_run:
        writer = csv.DictWriter(text := io.StringIO(), reader.fieldnames or ())
        writer.writeheader()
        writer.writerows(kept)
        files.write(place, text.getvalue().encode("utf-8-sig"))
    return len(records) - len(kept)


@contextmanager
def erasing_again(home: Home) -> Iterator[None]:
    """Around work that stores something. If `forget` runs meanwhile, what the work has stored since is deleted too."""
    before = people.forgotten_marks(home)

    def erase_the_newly_forgotten() -> bool:
        if new := people.forgotten_marks(home) - before:
            log = people.read_log(home)
            for own in new:
                erase(home, Erasure.of(people.find_person(home, log, own), log))
        return bool(new)

    try:
        yield
    except BaseException as error:
        if erase_the_newly_forgotten() and isinstance(error, Exception):  # it has lost rows or its working folder
            raise Failure(FORGOTTEN_MEANWHILE) from error
        raise
    erase_the_newly_forgotten()


def require_unforgotten(home: Home, clips: list[str]) -> None:
    """Before a result leaves the working folder."""
    if people.forgotten_clips(home).intersection(clips):
        raise Failure(FORGOTTEN_MEANWHILE)
