"""Hashes of source files, remembered by size and time, or by ETag."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from thinslice import files
from thinslice.errors import Damaged
from thinslice.store.home import Home

Hasher = Callable[[list[str]], Iterable[str]]


def try_hash(place: str) -> str:
    try:
        return files.content_hash(place)
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        return ""


def hash_here(places: list[str]) -> Iterable[str]:
    with ThreadPoolExecutor() as pool:
        yield from pool.map(try_hash, places)


def known_hashes(home: Home) -> dict[str, str]:
    """Each remembered hash, by the digest of its file's place and stamp."""
    known: dict[str, str] = {}
    for part in files.json_parts(home.path("hashes")):
        try:
            known |= files.read_json(part)
        except Damaged:
            files.delete(part)  # its files are hashed again
    return known


def read_contents(home: Home, places: Iterable[str], hasher: Hasher) -> tuple[dict[str, str], dict[str, int]]:
    """The hash of each file that can be opened, and the size of each."""
    places = sorted(set(places))
    stamps = files.stamps(places)
    # The cache is keyed by a digest, so that it holds no file's name.
    marks = {place: files.digest(place, stamp) for place, stamp in zip(places, stamps, strict=True)}
    known = known_hashes(home)
    if unknown := [place for place in places if marks[place] not in known]:
        new = {marks[place]: value for place, value in zip(unknown, hasher(unknown), strict=True) if value}
        if new:
            files.write_json(home.path("hashes", f"{files.digest(new)}.json"), new)
        known |= new
    hashes = {place: known[mark] for place, mark in marks.items() if mark in known}
    return hashes, {place: size for place, (size, _) in zip(places, stamps, strict=True)}
