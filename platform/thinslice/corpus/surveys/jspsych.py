"""jsPsych: a row for each trial. A response belongs to the recording of its trial, or else to the last before."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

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


@dataclass
class _Rating:
    """One rater's responses to one recording."""

    number: int  # of its first row
    cells: Row  # by title
    answers: Row = field(default_factory=dict)
    positions: set[str] = field(default_factory=set)  # answers that count a scale's points or the buttons from 0


def matches(columns: Collection[str]) -> bool:
    return "trial_type" in columns and ("trial_index" in columns or "response" in columns)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    said = {role: sheet.find(title) or "" for role, title in codebook.columns.items()}
    rater = said.get("rater") or next((column for column in RATERS if column in sheet.titles), "")
    shown = filter(None, [said.get("file"), *dict.fromkeys(["stimulus", *recording_columns(sheet)])])
    sources = [said["file"]] if said.get("file") else list(shown)
    ratings: list[_Rating] = []
    latest: dict[str, _Rating] = {}
    for (number, row), session in zip(sheet.rows, _sessions(sheet), strict=True):
        who, answers = row.get(rater, session), _answers(row)
        file = next(filter(None, (_recording(row.get(own, ""), own == said.get("file")) for own in sources)), "")
        if file and (who not in latest or latest[who].cells["file"] != file):
            ratings.append(_Rating(number, {"file": file} | ({} if rater or not session else {"rater": session})))
            latest[who] = ratings[-1]
        if who not in latest or not (file or answers):
            sheet.left_out.append((number, "a trial before the first recording, or without a response"))
            continue
        if not latest[who].answers.keys().isdisjoint(name for name in answers if "#" not in name):  # asked again
            ratings.append(_Rating(number, dict(latest[who].cells)))
            latest[who] = ratings[-1]
        others = {sheet.titles[c]: cell for c, cell in row.items() if cell and c not in (*METADATA, "file")}
        latest[who].cells |= {title: cell for title, cell in others.items() if title not in latest[who].cells}
        latest[who].cells |= {sheet.titles[said["file"]]: file} if said.get("file") and file else {}
        _add(latest[who], answers, bool(re.search("likert|button", row["trial_type"].casefold())))
    sheet.left_out += [(one.number, "a recording that got no response") for one in ratings if not one.answers]
    long = Sheet.of(sheet.name, ((one.number, one.cells | one.answers) for one in ratings if one.answers))
    sheet.titles, sheet.rows = long.titles, long.rows
    sheet.first_codes = {plain(name): 0 for one in ratings for name in one.positions}
    if said.get("file", "file") != "file":
        sheet.titles.pop("file", None)
    elif "response_2" not in sheet.titles and "response_1" in sheet.titles:
        sheet.rename({"response_1": "response"})
        sheet.titles["response"] = "response"
    return {"rater": rater}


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


def _answers(row: Row) -> Row:
    """By name. Where jsPsych has none but Q0, Q1 and so on, it is the kind of trial, `#` and that number."""
    kind, response = plain(row["trial_type"]), from_json(row.get("response") or row.get("responses", ""))
    if not isinstance(response, dict):
        return {"response_#": str(response)} if response not in ("", "null") else {}
    if set(map(plain, response)) != {f"q{number}" for number in range(len(response))}:
        return {name: cell_text(value) for name, value in response.items()}
    stem = "Q" if kind == "survey_likert" else f"{kind}_"
    ordered = sorted(response, key=lambda name: int(plain(name)[1:]))
    return {f"{stem}#{name}": cell_text(response[name]) for name in ordered}


def _add(rating: _Rating, answers: Row, are_positions: bool) -> None:
    """Answers without a name are numbered from 1, on through the recording's pages."""
    for name, cell in answers.items():
        if "#" in name:
            stem = name.partition("#")[0]
            name = next(f"{stem}{n}" for n in range(1, len(rating.answers) + 2) if f"{stem}{n}" not in rating.answers)
        rating.answers[name] = cell
        rating.positions |= {name} if are_positions else set()
