"""Whose clips a home has seen, and who has asked to be forgotten. A person's name is stored as a hash, their mark.

`people/` is a log. Each part files some clips under their people, and a clip's latest filing holds.
"""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from thinslice import files
from thinslice.corpus.clips import Clip, identity, person_id
from thinslice.errors import Damaged
from thinslice.features.extractor import clip_id
from thinslice.store.hashes import known_hashes
from thinslice.store.home import Home, check_format

FORMAT = 2
REMEDY = (
    "Delete it, then run `thinslice preprocess` on each of your tables, so that `forget` knows whose clip is whose."
)


def mark(person: str) -> str:
    return files.digest("person", person_id(person))


class Identified(NamedTuple):
    """A clip whose files have been hashed."""

    clip: Clip
    id: str
    hashes: tuple[str, str]  # of its file, and of the file with its sound
    keys: dict[str, str]  # of its rows, by modality
    size: int  # of its file


class Filing(NamedTuple):
    """One clip, as the log has it."""

    clip: str  # its id
    mark: str  # of its person or, where the corpus names none, of its file's name
    named: bool  # whether the corpus names its person
    label: str  # its file's name, for the user to recognise
    files: list[str]  # hashes of the recording, and of its own sound
    keys: list[str]  # of its rows in the shards


@dataclass
class Known:
    """All that a home knows about one clip."""

    owners: set[str] = field(default_factory=set)  # the marks of its latest filing that names people
    marks: set[str] = field(default_factory=set)  # of all its filings
    aliases: set[str] = field(default_factory=set)  # the marks of its file's names
    files: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    label: str = ""
    number: int = 0  # of the part that named its owners; 0 for format 1
    from_format_1: bool = False  # it may have rows whose keys are not known


@dataclass
class Person:
    """What belongs to one person."""

    mark: str
    clips: set[str]
    files: set[str]  # hashes
    refiled: set[str] = field(default_factory=set)  # clips that were theirs, and are someone else's now


def _parts(home: Home) -> Iterator[tuple[str, dict[str, Any]]]:
    for place in files.json_parts(home.path("people")):
        part = files.read_json(place, REMEDY)
        check_format(part.get("format", 1), FORMAT, place)
        yield place, part


def read_log(home: Home) -> dict[str, Known]:
    """By clip id."""
    log: dict[str, Known] = {}
    for part in sorted((part for _, part in _parts(home)), key=lambda part: part.get("number", 0)):
        if "format" not in part:  # format 1 maps marks to clip ids, in no order
            for own, known in ((own, log.setdefault(clip, Known())) for own, clips in part.items() for clip in clips):
                known.owners.add(own)
                known.marks.add(own)
                known.from_format_1 = True
            continue
        for filing in map(Filing._make, part["filings"]):
            known = log.setdefault(filing.clip, Known())
            if filing.named and part["number"] > known.number:
                known.owners, known.number = set(), part["number"]
            (known.owners if filing.named else known.aliases).add(filing.mark)
            known.marks.add(filing.mark)
            known.files.update(filing.files)
            known.keys.update(filing.keys)
            known.label = filing.label if filing.named or not known.label else known.label
    return log


def record(home: Home, clips: list[Identified]) -> None:
    """Add what is new about one corpus's `clips` to the log."""
    filings = [
        Filing(own_id, mark(identity(clip)), bool(clip.person), clip.label, sorted(set(hashes)), [*keys.values()])
        for clip, own_id, hashes, keys, _ in clips
    ]
    log, owners = read_log(home), dict[str, set[str]]()
    for filing in (filing for filing in filings if filing.named):
        owners.setdefault(filing.clip, set()).add(filing.mark)

    def is_new(filing: Filing) -> bool:
        known = log.get(filing.clip, Known())
        filed = known.owners == owners[filing.clip] if filing.named else filing.mark in known.aliases
        return not (filed and known.label and known.keys.issuperset(filing.keys))

    changed = {filing.clip for filing in filings if is_new(filing)}
    if changed:
        number = 1 + max((known.number for known in log.values()), default=0)
        part = {"format": FORMAT, "number": number, "filings": [one for one in filings if one.clip in changed]}
        files.write_json(home.path("people", f"{files.digest(part)}.json"), part, indent=None)


def erase_labels(home: Home, clips: set[str]) -> None:
    """Take the names of these clips' files out of the log."""
    for place, part in _parts(home):
        filings = list(map(Filing._make, part.get("filings", ())))
        if any(filing.label and filing.clip in clips for filing in filings):
            kept = [filing._replace(label="") if filing.clip in clips else filing for filing in filings]
            files.write_json(place, part | {"filings": kept}, indent=None)


def whole_file_id(file_hash: str) -> str:
    """The id of the clip that is all of a file."""
    return clip_id(Clip(""), {"": file_hash})


def find_person(home: Home, log: dict[str, Known], own: str) -> Person:
    """The clips that are filed under the mark `own`, or under the name that has taken its place."""
    clips = {clip for clip, known in log.items() if own in known.owners | known.aliases}
    former = {clip for clip, known in log.items() if own in known.marks} - clips
    if not clips:
        others = {other for clip, known in log.items() if clip not in former for other in known.owners}
        clips = {clip for clip in former if others.isdisjoint(log[clip].owners)}
    hashes = {file for clip in clips for file in log[clip].files}
    if any(not log[clip].files for clip in clips):
        hashes |= {file for file in known_hashes(home).values() if whole_file_id(file) in clips}
    return Person(own, clips, hashes, former - clips)


def _note(home: Home, own: str) -> str:
    return home.path("forgotten", f"{own}.json")


def record_forgotten(home: Home, person: Person) -> None:
    note = {"format": FORMAT, "clips": sorted(person.clips), "files": sorted(person.files)}
    files.write_json(_note(home, person.mark), note)


def take_back(home: Home, own: str) -> bool:
    """Let later runs use a forgotten person again. Return whether they were forgotten."""
    was_forgotten = files.exists(_note(home, own))
    files.delete(_note(home, own))
    return was_forgotten


def forgotten_marks(home: Home) -> set[str]:
    return {posixpath.basename(place).removesuffix(".json") for place in files.json_parts(home.path("forgotten"))}


def forgotten(home: Home) -> list[Person]:
    people = []
    for own in sorted(forgotten_marks(home)):
        try:
            note = files.read_json(_note(home, own), kind=dict | list)
        except Damaged:
            people.append(find_person(home, read_log(home), own))
            record_forgotten(home, people[-1])
            continue
        if isinstance(note, list):  # format 1: the mark, then the clips
            note = {"format": 1, "clips": note[1:], "files": []}
        check_format(note["format"], FORMAT, _note(home, own))
        people.append(Person(own, set(note["clips"]), set(note["files"])))
    return people


def forgotten_clips(home: Home) -> set[str]:
    return {clip for person in forgotten(home) for clip in person.clips}


def marks_of(home: Home, clips: Iterable[str]) -> set[str]:
    """Everyone under whom any of these clips has ever been filed."""
    log = read_log(home)
    return {own for clip in clips if clip in log for own in log[clip].marks}
