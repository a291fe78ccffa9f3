"""Find the recording that a cell of a table means."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from functools import cached_property
from urllib.parse import unquote, urlsplit

from thinslice import files

AUDIO_SUFFIXES = (
    ".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".mp2", ".mpga", ".m4a", ".m4b", ".mka", ".weba",
    ".opus", ".ogg", ".oga", ".spx", ".aac", ".aif", ".aiff", ".aifc", ".wma", ".amr", ".3ga", ".caf", ".au",
)  # fmt: skip
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".qt", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".vob", ".mod", ".tod", ".ts", ".mts",
    ".m2t", ".m2ts", ".wmv", ".asf", ".flv", ".f4v", ".3gp", ".3g2", ".ogv", ".mxf", ".dv", ".dif",
)  # fmt: skip
MEDIA_SUFFIXES = AUDIO_SUFFIXES + VIDEO_SUFFIXES
STILL_SUFFIXES = (".jpg", ".jpeg", ".png")


def recordings_in(folder: str) -> tuple[list[str], list[str]]:
    """The files in and below a folder that are named as recordings, and all the others, hidden ones included."""
    recordings: list[str] = []
    others: list[str] = []
    for place in files.listing(folder, deep=True, hidden=True):
        is_recording = place.lower().endswith(MEDIA_SUFFIXES) and "/." not in place[len(folder) :]
        (recordings if is_recording else others).append(place)
    return recordings, others


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def names_recording(cell: str) -> bool:
    return (cell.partition("?")[0] if is_url(cell) else cell).lower().endswith(MEDIA_SUFFIXES)


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Finder:
    """Matches names whatever their case, accents' encoding or slashes, with or without an extension.

    Each folder is listed once, which is what keeps a table of many thousand files on S3 quick.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._listed: dict[tuple[str, bool], dict[str, list[str]]] = {}

    def find(self, name: str) -> tuple[str, str]:
        """Return the file's place and an empty text, or the place tried and what is wrong."""
        if is_url(name):
            return self._local_copy(name)
        place = files.absolute(name.replace("\\", "/"), self.folder)
        matches = self._matches(place)
        if place in matches:
            return place, ""
        if len(matches) == 1:
            return matches[0], ""
        if matches:
            return place, f"the name fits several files: {', '.join(map(posixpath.basename, matches))}"
        return place, "" if os.path.isfile(place) else "no such file"

    def nearest(self, path: str) -> list[str]:
        """The recordings in or below the folder that have the name of this `path`, and the most of its folders."""
        wanted = _loose(path).split("/")[::-1]
        shared = {
            place: len(os.path.commonprefix([wanted[1:], _loose(place).split("/")[-2::-1]]))
            for place in self._by_name.get(wanted[0], ())
        }
        return [place for place, parts in shared.items() if parts == max(shared.values())]

    def _local_copy(self, url: str) -> tuple[str, str]:
        best = self.nearest(unquote(urlsplit(url).path))
        if len(best) == 1:
            return best[0], ""
        found = "several files below the table have its name" if best else "no file below the table has its name"
        found += "; save the recording there, or write its own name in the table"
        return url, f"a URL is never fetched, and {found}"

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        places = defaultdict(list)
        for place in recordings_in(self.folder)[0]:
            name = _loose(posixpath.basename(place))
            for known_as in {name, name.replace(" ", "_"), posixpath.splitext(name)[0]}:  # an upload loses its spaces
                places[known_as].append(place)
        return places

    def unlisted(self, found: set[str]) -> list[str]:
        """The recordings that lie beside those found, but are not among them."""
        folders = sorted({posixpath.dirname(place) for place in found})
        beside = {place for folder in folders for places in self._entries(folder, False).values() for place in places}
        return sorted(place for place in beside - found if place.lower().endswith(MEDIA_SUFFIXES))

    def _matches(self, place: str, folders: bool = False) -> list[str]:
        parent, name = posixpath.split(place)
        matches = self._entries(parent, folders).get(_loose(name), [])
        if not matches and parent.startswith(f"{self.folder}/"):
            twins = [twin for twin in self._matches(parent, folders=True) if twin != parent]
            return [match for twin in twins for match in self._entries(twin, folders).get(_loose(name), [])]
        return matches

    def _entries(self, folder: str, folders: bool) -> dict[str, list[str]]:
        if (folder, folders) not in self._listed:
            entries = self._listed[folder, folders] = defaultdict(list)
            for place in files.listing(folder, folders=folders):
                name = _loose(posixpath.basename(place))
                entries[name].append(place)
                if not folders and name.endswith(MEDIA_SUFFIXES + STILL_SUFFIXES):
                    entries[posixpath.splitext(name)[0]].append(place)
        return self._listed[folder, folders]
