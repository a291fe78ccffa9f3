"""A batch of Amazon Mechanical Turk: a row for each assignment, with `Input.NAME` and `Answer.NAME` columns."""

import re
from collections.abc import Collection

from thinslice.corpus.cell_text import cell_text, plain
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.surveys.reshaping import from_json, recording_columns, unpivot
from thinslice.corpus.tables import Row, Sheet
from thinslice.errors import InputError

NAME = "MTurk"
METADATA = {
    "hitid", "hittypeid", "title", "description", "keywords", "reward", "creationtime", "maxassignments",
    "requesterannotation", "assignmentdurationinseconds", "autoapprovaldelayinseconds", "expiration",
    "numberofsimilarhits", "lifetimeinseconds", "assignmentid", "workerid", "assignmentstatus", "accepttime",
    "submittime", "autoapprovaltime", "approvaltime", "rejectiontime", "requesterfeedback", "worktimeinseconds",
    "lifetimeapprovalrate", "last30daysapprovalrate", "last7daysapprovalrate", "approve", "reject",
}  # fmt: skip
PREFIXES = ("input_", "answer_")
CLIP_WORDS = re.compile(r"(clip|video|audio|file|url|stim\w*|recording|sample)_?$")


def matches(columns: Collection[str]) -> bool:
    return "assignmentstatus" in columns or {"hitid", "assignmentid"} <= set(columns)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    sheet.metadata = set(METADATA)
    sheet.leave_out(_why_rejected)
    _open_task_answers(sheet)
    _join_radio_buttons(sheet)
    inputs = [column for column in recording_columns(sheet) if column.startswith("input_")]
    if len(inputs) > 1 and "file" not in sheet.titles and "first" not in codebook.columns:
        _split_clips(sheet, inputs)
    # A numbered item keeps its prefix, by which a user may pick it.
    bare = {
        own: own.partition("_")[2] for own in sheet.titles if own.startswith(PREFIXES) and not re.search(r"\d", own)
    }
    sheet.rename({own: name for own, name in bare.items() if [*sheet.titles, *bare.values()].count(name) == 1})
    return {}


def _why_rejected(row: Row) -> str:
    """A requester rejects work by writing the reason under `Reject`, and uploading the file."""
    return "rejected on MTurk" if row.get("assignmentstatus", "").casefold() == "rejected" or row.get("reject") else ""


def _open_task_answers(sheet: Sheet) -> None:
    """A crowd form may put all its answers into one cell, as a JSON list of one object."""
    if not sheet.titles.pop("answer_taskanswers", None):
        return
    for number, row in sheet.rows:
        answers = from_json(row.pop("answer_taskanswers") or "[{}]")
        if not (isinstance(answers, list) and len(answers) == 1 and isinstance(answers[0], dict)):
            raise InputError(f"{sheet.name}, row {number}: 'Answer.taskAnswers' is not as MTurk writes it.")
        for name, given in answers[0].items():
            chosen = [key for key, is_on in given.items() if is_on is True] if isinstance(given, dict) else [given]
            row[plain(f"Answer.{name}")] = "|".join(map(cell_text, chosen))
            sheet.titles[plain(f"Answer.{name}")] = f"Answer.{name}"
    sheet.rows = [(number, dict.fromkeys(sheet.titles, "") | row) for number, row in sheet.rows]


def _join_radio_buttons(sheet: Sheet) -> None:
    """A crowd form gives each button a column `Answer.NAME.VALUE` of true and false."""
    groups: dict[str, dict[str, str]] = {}
    for column, title in sheet.titles.items():
        name, _, value = title.rpartition(".")
        if plain(name).startswith("answer_") and set(map(str.casefold, sheet.cells(column))) <= {"true", "false", ""}:
            groups.setdefault(name, {})[column] = value
    for name, buttons in ((name, own) for name, own in groups.items() if len(own) > 1):
        sheet.titles = {c: title for c, title in sheet.titles.items() if c not in buttons} | {plain(name): name}
        for _, row in sheet.rows:
            row[plain(name)] = "|".join([own for c, own in buttons.items() if row.pop(c).casefold() == "true"])


def _split_clips(sheet: Sheet, inputs: list[str]) -> None:
    """Among the columns of one pattern, such as q#_#, the number that takes the clips' values is the clip's."""
    clips = {int(found[-1]) for column in inputs if (found := re.findall(r"\d+", column))}
    patterns: dict[str, dict[str, list[re.Match[str]]]] = {}
    for column in (column for column in sheet.titles if column.startswith(PREFIXES) and len(clips) == len(inputs)):
        patterns.setdefault(re.sub(r"\d+", "#", column), {})[column] = list(re.finditer(r"\d+", column))
    repeated = {}
    for pattern, columns in patterns.items():
        fitting = [n for n in range(pattern.count("#")) if {int(own[n][0]) for own in columns.values()} == clips]
        named = [n for n in fitting if CLIP_WORDS.search(pattern.split("#")[n])]
        if len(named or fitting) > 1:
            raise InputError(
                f"{sheet.name}: either number in '{sheet.titles[next(iter(columns))]}' may be the clip's. Put the word "
                "clip before that number in these headers, as in Answer.clip1_q3."
            )
        for column, numbers in columns.items() if fitting else ():
            own = numbers[(named or fitting)[0]]
            before = column[: own.start()]
            name = plain(
                f"{CLIP_WORDS.sub('', before) if column.startswith('answer_') else before}_{column[own.end() :]}"
            )
            repeated[column] = (str(int(own[0])), name, name.capitalize().replace("_", ".", 1))
    if any(column.startswith("answer_") for column in repeated):  # or else the clips are compared with each other
        unpivot(sheet, repeated)
