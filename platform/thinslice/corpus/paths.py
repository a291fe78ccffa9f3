"""Find the recording that a cell of a table means."""

import os
import posixpath
import unicodedata
from collections import defaultdict

from thinslice import files

AUDIO_SUFFIXES = (
    ".wav", ".flac", ".mp3", ".m4a", ".opus", ".ogg", ".oga", ".aac", ".aif", ".aiff", ".wma", ".amr", ".caf",
)  # fmt: skip
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv", ".3gp",
    ".ogv", ".mxf",
)  # fmt: skip
MEDIA_SUFFIXES = AUDIO_SUFFIXES + VIDEO_SUFFIXES
STILL_SUFFIXES = (".jpg", ".jpeg", ".png")


def recordings_in(folder: str, *, deep: bool = True) -> list[str]:
    return [place for place in files.listing(folder, deep=deep) if place.lower().endswith(MEDIA_SUFFIXES)]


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
        place = files.absolute(name.replace("\\", "/"), self.folder)
        matches = self._matches(place)
        if place in matches:
            return place, ""
        if len(matches) == 1:
            return matches[0], ""
        if matches:
            return place, f"the name fits several files: {', '.join(map(posixpath.basename, matches))}"
        return place, "" if os.path.isfile(place) else "no such file"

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
