"""Whose clips a home has seen, and who has asked to be forgotten. Names are stored as digests."""

from collections.abc import Iterable

from thinslice import files
from thinslice.corpus.clips import person_id
from thinslice.store.home import Home


def mark(person: str) -> str:
    return files.digest("person", person_id(person))


def record_clips(home: Home, pairs: Iterable[tuple[str, str]]) -> None:
    """Note which person each clip shows, as (person, clip id)."""
    known = all_clips(home)
    new: dict[str, list[str]] = {}
    for person, clip in pairs:
        if clip not in known.get(mark(person), ()):
            new.setdefault(mark(person), []).append(clip)
    if new:
        files.write_json(home.path("people", f"{files.digest(new)}.json"), new)


def all_clips(home: Home) -> dict[str, set[str]]:
    known: dict[str, set[str]] = {}
    for part in files.listing(home.path("people")):
        for person, clips in files.read_json(part).items():
            known.setdefault(person, set()).update(clips)
    return known


def clips_of(home: Home, person: str) -> set[str]:
    return all_clips(home).get(mark(person), set())


def record_forgotten(home: Home, person: str, clips: set[str]) -> None:
    files.write_json(home.path("forgotten", f"{mark(person)}.json"), [mark(person), *sorted(clips)])


def forgotten(home: Home) -> set[str]:
    """The marks of forgotten people, and the ids of their clips."""
    return {value for part in files.listing(home.path("forgotten")) for value in files.read_json(part)}
