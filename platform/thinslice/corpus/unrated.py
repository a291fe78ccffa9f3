"""Clips without labels: files, folders, and tables of files."""

import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from typing import Unpack

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip, Corpus
from thinslice.corpus.codebook import Codebook, TableOptions
from thinslice.corpus.grids import SUFFIXES, TableSource, as_sources, is_frame, place_of
from thinslice.corpus.labels import NoLabels
from thinslice.corpus.layouts import is_known_layout
from thinslice.corpus.paths import recordings_in
from thinslice.corpus.ratings import exports_in
from thinslice.corpus.reading import read_corpus
from thinslice.errors import InputError
from thinslice.progress import count, printable_name, say, some

type Paths = TableSource | Iterable[TableSource]


def unlabelled_corpus(source: TableSource, **table: Unpack[TableOptions]) -> Corpus:
    """A table, a known corpus, or any folder of recordings."""
    place = place_of(source)
    if is_frame(source) or not files.is_folder(place) or is_known_layout(place):
        return _checked(read_corpus(source, labelled=False, **table))
    return as_corpus(place, _folder_clips(place, ""))


def any_corpus(source: TableSource, **table: Unpack[TableOptions]) -> Corpus:
    """With its labels, if it has any."""
    place = place_of(source)
    is_rated = is_frame(source) or not files.is_folder(place) or is_known_layout(place) or table.get("questionnaire")
    with suppress(NoLabels):
        if is_rated or exports_in(place, Codebook.of(**table)):
            return _checked(read_corpus(source, **table))
    return unlabelled_corpus(source, **table)


def _checked(corpus: Corpus) -> Corpus:
    corpus.validate()
    for warning in corpus.warnings:
        say(warning)
    return corpus


def as_corpus(place: str, clips: list[Clip]) -> Corpus:
    return Corpus(place, clips, [], [{} for _ in clips], np.empty((len(clips), 0)), {}, has_people=False)


def clips_to_score(paths: Paths, **table: Unpack[TableOptions]) -> list[Clip]:
    clips = []
    for source in as_sources(paths):
        place = place_of(source)
        if is_frame(source) or (files.is_file(place) and place.lower().endswith(SUFFIXES)):
            clips += unlabelled_corpus(source, **table).clips
        elif files.is_folder(place):
            clips += _folder_clips(place, os.fspath(source))
        elif files.exists(place):
            clips.append(Clip(place, printable_name(os.fspath(source))))
        else:
            raise InputError(f"There is no file or folder {source}.")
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
