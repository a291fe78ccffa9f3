"""Clips without labels: files, folders, and tables of files."""

import os
import posixpath
from collections.abc import Sequence

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip, Corpus
from thinslice.corpus.grids import SUFFIXES
from thinslice.corpus.layouts import is_known_layout
from thinslice.corpus.paths import recordings_in
from thinslice.corpus.reading import read_corpus
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.progress import count, printable_name, say, some


def unlabelled_corpus(source: Place) -> Corpus:
    """A table, a known corpus, or any folder of recordings."""
    place = files.absolute(source)
    if not files.is_folder(place) or is_known_layout(place):
        corpus = read_corpus(place, labelled=False)
        corpus.require_sound()
        for warning in corpus.warnings:
            say(warning)
        return corpus
    clips = _folder_clips(place, "")
    return Corpus(place, clips, [], [{} for _ in clips], np.empty((len(clips), 0)), {}, has_people=False)


def clips_to_score(paths: Sequence[Place]) -> list[Clip]:
    clips = []
    for path in (os.fspath(path) for path in paths):
        place = files.absolute(path)
        if files.is_folder(place):
            clips += _folder_clips(place, path)
        elif not files.exists(place):
            raise InputError(f"There is no file or folder {path}.")
        elif place.lower().endswith(SUFFIXES):
            clips += unlabelled_corpus(place).clips
        else:
            clips.append(Clip(place, printable_name(path)))
    if not clips:
        raise InputError("Name at least one file, folder or table to score.")
    return clips


def _folder_clips(folder: str, prefix: str) -> list[Clip]:
    """Each is named by its path within the folder, after a `prefix`."""
    recordings, others = ([place[len(folder) + 1 :] for place in kind] for kind in recordings_in(folder))
    if others:
        say(
            f"Passed over {count(len(others), 'file')} in {prefix or folder}, hidden or not named as audio or video: "
            f"{some(sorted(others, key=lambda name: '/.' in f'/{name}'))}. A file that you name is read by its content."
        )
    if not recordings:
        raise InputError(f"The folder {prefix or folder} holds no audio or video file.")
    return [Clip(f"{folder}/{name}", printable_name(posixpath.join(prefix, name))) for name in recordings]
