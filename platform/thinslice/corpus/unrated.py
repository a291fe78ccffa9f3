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


def unlabelled_corpus(source: Place) -> Corpus:
    """A table, a known corpus, or any folder of recordings."""
    place = files.absolute(source)
    if not files.is_folder(place) or is_known_layout(place):
        corpus = read_corpus(place, labelled=False)
        corpus.require_sound()
        return corpus
    clips = [Clip(clip.file, clip.file[len(place) + 1 :]) for clip in clips_to_score([place])]
    return Corpus(place, clips, [], [{} for _ in clips], np.empty((len(clips), 0)), {}, has_people=False)


def clips_to_score(paths: Sequence[Place]) -> list[Clip]:
    clips = []
    for path in (os.fspath(path) for path in paths):
        place = files.absolute(path)
        if files.is_folder(place):
            if not (inside := recordings_in(place)):
                raise InputError(f"The folder {path} holds no audio or video file.")
            clips += [Clip(file, posixpath.join(path, file[len(place) + 1 :])) for file in inside]
        elif not files.exists(place):
            raise InputError(f"There is no file or folder {path}.")
        elif place.lower().endswith(SUFFIXES):
            clips += unlabelled_corpus(place).clips
        else:
            clips.append(Clip(place, path))
    if not clips:
        raise InputError("Name at least one file, folder or table to score.")
    return clips
