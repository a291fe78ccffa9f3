"""What is wrong with a corpus as a whole, once each of its rows has been read."""

import difflib

import numpy as np

from thinslice.corpus.cells import RESERVED
from thinslice.corpus.clips import BIG_FIVE, Corpus, Trait
from thinslice.corpus.paths import Finder
from thinslice.progress import count, some

PERSON_LIKE = ("speaker", "participant", "subject", "candidate", "person")


def check_columns(corpus: Corpus, titles: dict[str, str], columns: dict[str, Trait]) -> None:
    absent = [name for name in BIG_FIVE if name not in {trait.name for trait in corpus.traits}]
    unused, misnamed_person = [], False
    for column, title in titles.items():
        if column in columns or column in RESERVED:
            continue
        if close := difflib.get_close_matches(column, absent, 1, 0.85):
            corpus.errors.append(f"The column '{title}' looks like '{close[0]}' misspelt. Rename it.")
        elif not corpus.has_people and column.removesuffix("id").rstrip("_") in PERSON_LIKE:
            misnamed_person = True
            corpus.errors.append(
                f"The column '{title}' seems to say who was recorded. Rename it `person`, so that nobody "
                "is on two sides of a split."
            )
        elif title not in corpus.groups:
            unused.append(title)
    if not corpus.has_people and not misnamed_person:
        corpus.warnings.append("There is no `person` column, so each file is taken to show a different person.")
    for trait, values in zip(corpus.traits, corpus.labels.T, strict=True):
        known = values[~np.isnan(values)]
        if len(known) > 1 and np.ptp(known) < 1e-9:
            corpus.errors.append(f"'{trait.column}' is the same for every clip, so it cannot be learnt. Remove it.")
        elif len(known) == 0 and not corpus.errors:
            corpus.errors.append(f"'{trait.column}' has no values. Fill it in or remove it.")
    if unused:
        corpus.warnings.append(
            f"Columns that are neither traits nor groups are not used: {some(unused, 12)}. --traits makes one a trait."
        )


def check_clips(corpus: Corpus, finder: Finder) -> None:
    clips = corpus.clips
    if corpus.has_people and (unnamed := [clip.name for clip in clips if not clip.person]):
        corpus.errors.append(f"The `person` cell is empty for {count(len(unnamed), 'clip')}: {some(unnamed)}.")
    if any(clip.split for clip in clips) and (unsplit := [clip.name for clip in clips if not clip.split]):
        corpus.errors.append(f"The `split` cell is empty for {count(len(unsplit), 'clip')}: {some(unsplit)}.")
    if lost := [f"{clip.name} ({clip.missing})" for clip in clips if clip.missing]:
        corpus.warnings.append(f"Labels without a file, for {count(len(lost), 'clip')}: {some(lost)}.")
    unrated = [clip.name for clip, labels in zip(clips, np.isnan(corpus.labels).all(axis=1), strict=True) if labels]
    beside = finder.unlisted({place for clip in clips if not clip.missing for place in (clip.file, clip.audio_file)})
    if unrated := unrated + [place.removeprefix(f"{finder.folder}/") for place in beside]:
        corpus.warnings.append(f"{count(len(unrated), 'file')} without a label: {some(unrated)}.")
