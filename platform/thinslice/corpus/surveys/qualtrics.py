"""Qualtrics. Under the header stand the questions' texts, in any language, and in text files the import ids."""

import re
from collections.abc import Collection

from thinslice.corpus.codebook import Codebook
from thinslice.corpus.paths import names_recording
from thinslice.corpus.surveys.reshaping import recording_columns, unpivot
from thinslice.corpus.tables import Row, Sheet
from thinslice.errors import InputError

NAME = "Qualtrics"
METADATA = {
    "startdate", "enddate", "status", "ipaddress", "progress", "duration_in_seconds", "finished", "recordeddate",
    "responseid", "recipientlastname", "recipientfirstname", "recipientemail", "externalreference", "locationlatitude",
    "locationlongitude", "distributionchannel", "userlanguage",
}  # fmt: skip
STATUS = {  # exported as a number or as text
    **dict.fromkeys(("1", "17", "survey preview", "offline survey preview"), "a survey preview"),
    **dict.fromkeys(("2", "survey test"), "a test response"),
    **dict.fromkeys(("8", "9", "12", "spam", "survey preview spam", "imported spam"), "flagged as spam"),
}
CHANNELS = {"preview": "a survey preview", "test": "a test response"}
FALSE = ("0", "false", "falsch", "faux", "falso", "onwaar")
LOOPED = re.compile(r"(\d+)_(.+)")  # the loop's number, and the question


def matches(columns: Collection[str]) -> bool:
    return "responseid" in columns or ("startdate" in columns and len(METADATA.intersection(columns)) > 1)


def has_import_ids(sheet: Sheet) -> bool:
    return any(map(_is_import_ids, (row for _, row in sheet.rows[:2])))


def _is_import_ids(row: Row) -> bool:
    return any(cell.casefold().startswith('{"importid"') for cell in row.values())


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    top = [row for _, row in sheet.rows[:2]]
    has_texts = bool(top) and bool(re.fullmatch(r"\D+", top[0].get("startdate", "")))
    headers = max([has_texts, *(position + 1 for position, row in enumerate(top) if _is_import_ids(row))])
    sheet.rows, sheet.metadata = sheet.rows[headers:], set(METADATA)
    sheet.leave_out(_why_no_response)
    looped = {column: found for column in sheet.titles if (found := LOOPED.fullmatch(column))}
    if len({found[2] for found in looped.values()}) < len(looped):
        _unloop(sheet, looped, top[0] if headers else {}, codebook)
    elif headers and "file" not in {*sheet.titles, *codebook.columns}:
        _split_blocks(sheet, top[0])
    return {"rater": "responseid"}


def _why_no_response(row: Row) -> str:
    status, channel = (row.get(column, "").casefold() for column in ("status", "distributionchannel"))
    is_unfinished = row.get("finished", "").casefold() in FALSE
    return STATUS.get(status) or CHANNELS.get(channel) or "an unfinished response" * is_unfinished


def _unloop(sheet: Sheet, looped: dict[str, re.Match[str]], texts: Row, codebook: Codebook) -> None:
    """Loop and merge: a question's text holds its loop's first field, set off by dashes."""
    phrases: dict[str, list[set[str]]] = {}
    for column, found in looped.items():
        phrases.setdefault(found[1], []).append(set(map(str.strip, texts.get(column, "").split(" - "))))
    common = {loop: set.intersection(*own) for loop, own in phrases.items()}
    everywhere = set.intersection(*common.values())
    fields = {loop: _recording(own - everywhere) for loop, own in common.items()}
    has_names = all(fields.values()) and not codebook.columns.keys() & {"file", "first"}
    has_column = not looped.keys().isdisjoint(recording_columns(sheet)) or codebook.columns.keys() & {"file", "first"}
    if not (has_names or has_column):
        raise InputError(
            f"{sheet.name} loops over {len(phrases)} clips, but its second header row does not name each one. Write "
            "the recording's name there, above each of its loop's columns, or name a column: --columns file=TITLE"
        )
    titles = {column: re.sub(r"^\d+[\W_]", "", sheet.titles[column]) for column in looped}
    repeated = {column: (found[1], found[2], titles[column]) for column, found in looped.items()}
    unpivot(sheet, repeated, None if has_column else {loop: {"file": name} for loop, name in fields.items()})


def _split_blocks(sheet: Sheet, texts: Row) -> None:
    """A block of questions for each clip, whose texts name it. The nth question of each becomes Qn."""
    blocks: dict[str, list[str]] = {}
    for column, text in texts.items():
        if names_recording(name := _recording(set(map(str.strip, text.split(" - "))))):
            blocks.setdefault(name, []).append(column)
    if len({tuple(texts[column].replace(name, "") for column in own) for name, own in blocks.items()}) > 1:
        raise InputError(f"{sheet.name} has a block for each clip, but their questions differ in wording or in order.")
    if len(blocks) > 1:
        repeated = {own: (name, f"q{n}", f"Q{n}") for name, block in blocks.items() for n, own in enumerate(block, 1)}
        sheet.rename({own: f"survey_{own}" for own in sheet.titles if own not in repeated and re.match(r"q\d", own)})
        unpivot(sheet, repeated, {name: {"file": name} for name in blocks})


def _recording(phrases: set[str]) -> str:
    """Among the phrases that only one loop has: the one that names a recording, or else the only one."""
    words = {word.strip(".,:;?()") for phrase in phrases for word in re.split(r"[\s\"'<>]+", phrase)}
    found = set(filter(names_recording, phrases)) or set(filter(names_recording, words)) or phrases
    return found.pop() if len(found) == 1 else ""
