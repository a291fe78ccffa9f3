"""What is wrong with a corpus as a whole, once each of its rows has been read."""

import difflib
import itertools
import re
import shlex
from collections.abc import Collection

import numpy as np

from thinslice.corpus.cells import CLIP_COLUMNS, READERS, TIME_RANGE
from thinslice.corpus.clips import BIG_FIVE, MAX_SECONDS, SELF, Corpus
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.paths import Finder
from thinslice.corpus.tables import Sheet
from thinslice.progress import count, some

FEWEST_CLIPS = 8  # to judge a rater by
_ID = "id|no|nr|num|number|code|key|name"
_PERSON = (
    "speaker|participant|subject|candidate|person|interviewee|applicant|talker|ratee|vlogger|spkr?|subj|ppt|proband"
    "|sprecher|teilnehmer|versuchsperson|locuteur|hablante"
)
PERSON = re.compile(rf"({_ID})?({_PERSON})({_ID})?")
MAYBE_PERSON = re.compile(rf"(full|first|last|sur)?name|e?mail(address)?|(p|user|target|student|actor)?({_ID})?")
STARTS = re.compile(r"start|begin|onset|anfang|d[eé]but|inicio|^(from|in|t_?0|[tx]min|offset)(_|$)")
ENDS = re.compile(r"(?<!g)end(?!l)|stop|offset|dur|(^|_)fin|^(to|out|t_?1|[tx]max)(_|$)")
LONE_START = re.compile(r"(start|begin)_?(time|sec\w*|ms)?|onset\w*")


def _option(titles: dict[str, str]) -> str:
    """That which gives some roles these `titles`, to be pasted into a shell."""
    return "--columns " + shlex.quote(",".join(f"{role}={title}" for role, title in titles.items()))


def check_columns(corpus: Corpus, titles: dict[str, str], others: dict[str, list[str]], codebook: Codebook) -> None:
    """Add what is wrong with the columns to the corpus's errors and warnings.

    Args:
        corpus: The corpus.
        titles: Each column's title, by its plain name.
        others: For each column that is neither a label nor reserved, each clip's cell.
        codebook: What the user said.
    """
    absent = [name for name in BIG_FIVE if name not in {*(trait.name for trait in corpus.traits), *codebook.columns}]
    unused, misnamed_person = [], False
    for column, title in ((column, titles[column]) for column in others):
        if not column.startswith(SELF) and (close := difflib.get_close_matches(column, absent, 1, 0.85)):
            remedy = f"Rename it, or add {_option({close[0]: title})}"
            corpus.errors.append(f"The column '{title}' looks like '{close[0]}' misspelt. {remedy}")
        elif (
            not corpus.has_people and "person" not in codebook.columns and _names_people(column, others[column], corpus)
        ):
            misnamed_person = True
            corpus.errors.append(
                f"The column '{title}' seems to say who was recorded. If so, add {_option({'person': title})} so that "
                "nobody is on two sides of a split. If no column says that, add --columns person="
            )
        elif not ({title, column} & {*corpus.groups, *corpus.covariates} or column.startswith(SELF)):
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
            f"Columns that are neither traits nor groups are not used: {', '.join(unused)}. --traits makes one a trait."
        )


def _names_people(column: str, cells: list[str], corpus: Corpus) -> bool:
    """By its title, or because it sorts the clips into many small sets, by codes or as their file names do."""
    title, values = column.replace("_", ""), set(cells)
    if PERSON.fullmatch(title):
        return True
    if not (all(cells) and 2 <= len(values) < len(cells)):
        return False
    in_names = all(cell.casefold() in clip.name.casefold() for cell, clip in zip(cells, corpus.clips, strict=True))
    codes = all(re.fullmatch(r"[^\W\d]{1,8}[-_]?\d+", value) for value in values)
    return bool(MAYBE_PERSON.fullmatch(title)) or ((in_names or codes) and len(values) >= max(5, len(cells) ** 0.5))


def misspelt_selectors(sheet: Sheet) -> list[str]:
    """An error for each column that nearly has the name of one that picks the person: another would be scored."""
    absent = [name for name in ("speaks_at", "face_region") if name not in sheet.titles]
    return [
        f"{sheet.name}: the column '{title}' seems to be a misspelt `{close[0]}`. Rename it, or add "
        + _option({close[0]: title})
        for column, title in sheet.titles.items()
        if (close := difflib.get_close_matches(column, absent, 1, 0.85))
    ]


def unread_passages(sheet: Sheet, labels: Collection[str], codebook: Codebook) -> list[str]:
    """An error if columns other than `start`, `end` and the `labels` seem to say which passage a row means."""
    if {"start", "end"} <= set(sheet.titles) or codebook.columns.keys() & {"start", "end"}:
        return []
    cells = {
        column: [row.get(column, "") for _, row in sheet.rows]
        for column in sheet.titles
        if column not in (*labels, *sheet.metadata, "file", "rater", "speaks_at") and sheet.rows
    }
    times = {column: values for column, own in cells.items() if (values := _times(own)) is not None}
    files = [repr([row.get(column) for column in CLIP_COLUMNS]) for _, row in sheet.rows]
    repeats = "rater" not in sheet.titles and "start" not in sheet.titles and not labels

    def is_passage(first: str, last: str) -> bool:
        if STARTS.search(first) and ENDS.search(last):
            return True
        rises = bool((times[first] < times[last]).all())
        return repeats and rises and all(_varies(files, times[one]) for one in (first, last))

    found = [
        *(pair for pair in itertools.permutations(times, 2) if is_passage(*pair)),
        *((column,) for column in times if column != "start" and LONE_START.fullmatch(column)),
        *((column, column) for column, own in cells.items() if all(map(TIME_RANGE.fullmatch, own))),
    ]
    if not found:
        return []
    titles = [sheet.titles[column] for column in found[0]]
    roles = "start", "duration" if re.search("dur|len", found[0][-1]) and found[0][0] != found[0][-1] else "end"
    return [
        f"{sheet.name}: a passage seems to be marked by {' and '.join(map(repr, dict.fromkeys(titles)))}. If so, add "
        f"{_option(dict(zip(roles, titles, strict=False)))} and if the whole file is meant, --columns start="
    ]


def _times(cells: list[str]) -> np.ndarray | None:
    """A column's numbers or times, unless it holds other text, or times of day."""
    try:
        values = np.array([READERS["start"](cell) for cell in cells])
    except ValueError:
        return None
    return None if ":" in cells[0] and values.max() > MAX_SECONDS else values


def _varies(files: list[str], values: np.ndarray) -> bool:
    """Between the rows of one file."""
    return len(set(zip(files, values.tolist(), strict=True))) > len(set(files))


def check_raters(corpus: Corpus) -> None:
    """Refuse a rater whose ratings are the others' mean or median, or alone lie between the scale's points."""
    shared = [given for given in corpus.ratings if len(given) > 2]
    if len(shared) < FEWEST_CLIPS or len(shared) < len(corpus.ratings) / 2:
        return
    if corpus.traits[0].binary:  # of three who say yes or no, one may well side with the others every time
        return
    span = corpus.traits[0].high - corpus.traits[0].low
    for rater in set.intersection(*map(set, shared)):
        own = span * np.array([given[rater] for given in shared])
        others = [span * np.array([values for name, values in given.items() if name != rater]) for given in shared]
        centres = (np.array([centre(values, 0) for values in others]) for centre in (np.mean, np.median))
        is_centre = any((np.abs(own - centre) < 0.015 * span).all() for centre in centres)
        is_mean = is_centre and np.mean([np.ptp(one, 0) for one in others]) > 0.1 * span
        between = np.mean(_off_grid(own)) > 0.4 and not any(_off_grid(values).any() for values in others)
        if is_mean or (between and span > 1):
            remedy = f"Leave it out: --without-raters {shlex.quote(rater)}"
            corpus.errors.append(f"The rater '{rater}' seems to be an aggregate of the others. {remedy}")


def _off_grid(values: np.ndarray) -> np.ndarray:
    return np.abs(2 * values - np.round(2 * values)) > 1e-6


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
