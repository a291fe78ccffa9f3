"""jsPsych: a row for each trial. A response belongs to the recording of its trial, or else to the last before."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from thinslice.corpus.cell_text import cell_text, plain
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.paths import names_recording
from thinslice.corpus.roles import SYNONYMS
from thinslice.corpus.surveys.reshaping import from_json, recording_columns
from thinslice.corpus.tables import Row, Sheet

NAME = "jsPsych"
METADATA = {
    "trial_type", "trial_index", "time_elapsed", "internal_node_id", "plugin_version", "rt", "stimulus", "response",
    "responses", "question_order", "slider_start", "success", "timeout", "failed_images", "failed_audio",
    "failed_video", "view_history", "button_pressed", "key_press",
}  # fmt: skip
RATERS = (
    "rater", *SYNONYMS["rater"], "prolific_pid", "worker_id", "subject_id", "subjectid", "subject", "participant_id",
    "participantid", "participant", "run_id",
)  # fmt: skip
RESPONSE = "response"  # the name of a slider's or a button's answer
MOSTLY = 0.9


class _Page(NamedTuple):
    """One trial's response."""

    row: Row
    named: Row  # answers that the experiment named
    unnamed: list[str]
    stem: str  # for the names of those


@dataclass
class _Rating:
    """One rater's responses to one recording."""

    number: int  # of its first row
    cells: Row  # by title
    pages: list[_Page] = field(default_factory=list)


def matches(columns: Collection[str]) -> bool:
    return "trial_type" in columns and ("trial_index" in columns or "response" in columns)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    said = {role: sheet.find(title) or "" for role, title in codebook.columns.items()}
    rater = said.get("rater") or next((column for column in RATERS if column in sheet.titles), "")
    ratings = _ratings(sheet, rater, said.get("file", ""))
    sheet.left_out += [(one.number, "a recording that got no response") for one in ratings if not one.pages]
    ratings = [one for one in ratings if one.pages]
    labels = _question_labels(sheet, ratings)
    orders = {tuple(_label(page, labels) for page in one.pages if page.stem != RESPONSE) for one in ratings}
    is_shuffled = len({own for order in orders for own in enumerate(order)}) > max(map(len, orders), default=0)
    answers = [list(_named(one, labels, is_shuffled)) for one in ratings]
    rows = (
        (one.number, one.cells | {name: cell for name, cell, _ in own})
        for one, own in zip(ratings, answers, strict=True)
    )
    long = Sheet.of(sheet.name, rows)
    sheet.titles, sheet.rows = {own: title for own, title in long.titles.items() if own not in labels}, long.rows
    kinds = {plain(name): page for own in answers for name, _, page in own}
    sheet.first_codes = {
        name: 0 for name, page in kinds.items() if re.search("(?i)likert|button", page.row["trial_type"])
    }
    usual = [
        own
        for own, page in kinds.items()
        if page.stem == RESPONSE and sum(map(bool, sheet.cells(own))) > len(ratings) / 2
    ]
    if len(usual) == 1:
        sheet.rename({usual[0]: RESPONSE})
    if said.get("file", "file") != "file":
        sheet.titles.pop("file", None)
    return {"rater": rater}


def _ratings(sheet: Sheet, rater: str, named: str) -> list[_Rating]:
    """`rater` is the column of the raters, and `named` that of the recordings if the user named one."""
    sources = [named] if named else list(dict.fromkeys(["stimulus", *recording_columns(sheet)]))
    shown = [
        next(filter(None, (_recording(row.get(own, ""), bool(named)) for own in sources)), "") for _, row in sheet.rows
    ]
    counts = Counter(file for file, _ in groupby(shown) if file)
    ratings, latest = list[_Rating](), dict[str, _Rating]()
    for (number, row), session, file in zip(sheet.rows, _sessions(sheet), shown, strict=True):
        is_signal = len(counts) > 2 and counts[file] >= MOSTLY * (counts.total() - counts[file])  # a beep at every clip
        who, page, file = row.get(rater, session), _page(row), "" if is_signal else file
        if file and (who not in latest or latest[who].cells["file"] != file):
            cells = {"file": file} | ({sheet.titles[named]: file} if named else {})
            latest[who] = _Rating(number, cells | ({} if rater or not session else {"rater": session}))
            ratings.append(latest[who])
        if who not in latest or not (file or page):
            sheet.left_out.append((number, "a trial before the first recording, or without a response"))
            continue
        if page and any(not own.named.keys().isdisjoint(page.named) for own in latest[who].pages):  # asked again
            latest[who] = _Rating(number, latest[who].cells)
            ratings.append(latest[who])
        others = {sheet.titles[own]: cell for own, cell in row.items() if cell and own not in (*METADATA, "file")}
        latest[who].cells = others | latest[who].cells
        latest[who].pages += [page] if page else []
    return ratings


def _sessions(sheet: Sheet) -> list[str]:
    """For each row, a name for its run of the experiment, or nothing if there is one run. Trials count from 0 anew."""
    runs, last = list[int](), -1
    for cell in sheet.cells("trial_index"):
        index = int(cell) if cell.isdigit() else last + 1
        runs.append(runs[-1] + (index <= last) if runs else 1)
        last = index
    return [f"{sheet.name}, run {run}" if runs[-1] > 1 else "" for run in runs]


def _recording(cell: str, is_named: bool) -> str:
    """A stimulus is a path, a list of one video's formats, or HTML. A column that the user `is_named` may be any."""
    value = from_json(cell)
    paths = list(map(str, value)) if isinstance(value, list) else re.findall(r"(?i)src=[\"']([^\"']+)", cell) or [cell]
    return next(filter(names_recording, paths), cell if is_named and "<" not in cell else "")


def _page(row: Row) -> _Page | None:
    """Where the experiment gives its questions no names, jsPsych calls them Q0, Q1 and so on."""
    kind, response = plain(row["trial_type"]), from_json(row.get("response") or row.get("responses", ""))
    if not isinstance(response, dict):
        return _Page(row, {}, [str(response)], RESPONSE) if response not in ("", "null") else None
    answers = {plain(name): cell_text(value) for name, value in response.items()}
    if answers.keys() != set(names := [f"q{number}" for number in range(len(response))]):
        return _Page(row, {name: cell_text(value) for name, value in response.items()}, [], "")
    return _Page(row, {}, [answers[name] for name in names], "Q" if kind == "survey_likert" else kind)


def _question_labels(sheet: Sheet, ratings: list[_Rating]) -> list[str]:
    """The columns that tell a recording's pages apart, and have the same few values for every recording."""
    pages = [[page for page in one.pages if page.unnamed] for one in ratings]
    most = 2 * max(map(len, pages), default=0) + 2

    def is_label(column: str) -> bool:
        values = [{_label(page, [column]) for page in own} - {""} for own in pages]
        return len(set().union(*values)) <= most and (column == "stimulus" or max(map(len, values), default=0) > 1)

    return [own for own in sheet.titles if (own == "stimulus" or own not in METADATA) and is_label(own)]


def _label(page: _Page, columns: list[str]) -> str:
    """Its question, as these `columns` have it. The stimulus counts only if the others are empty."""
    cells = {own: page.row[own] for own in columns if page.row[own] and not _recording(page.row[own], False)}
    cells = {own: cell for own, cell in cells.items() if own != "stimulus"} or cells
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", " ".join(cells.values()))).split())


def _named(rating: _Rating, labels: list[str], is_shuffled: bool) -> Iterator[tuple[str, str, _Page]]:
    """Each answer's name, cell and page. Unnamed ones are numbered on through the pages, unless their order varies."""
    numbers: Counter[str] = Counter()
    for page in rating.pages:
        yield from ((name, cell, page) for name, cell in page.named.items())
        label = _label(page, labels) if is_shuffled or page.stem == RESPONSE else ""
        stem = f"Q{label}" if label.isdigit() else label or page.stem
        for cell in page.unnamed:
            numbers[stem] += 1
            is_alone = label and len(page.unnamed) == numbers[stem] == 1
            yield stem if is_alone else f"{stem}{'_' * (stem != 'Q')}{numbers[stem]}", cell, page
