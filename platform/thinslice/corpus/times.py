"""Times in other units and forms than a `start` and an `end` in seconds."""

import re

from thinslice.corpus.cell_text import plain
from thinslice.corpus.cells import READERS, TIME_RANGE
from thinslice.corpus.tables import MISSING, Sheet
from thinslice.errors import InputError

UNITS = {"s": 1.0, "ms": 1e-3, "days": 86_400.0}
MILLISECONDS = re.compile(r"(?<!ss_)(ms|msec|millis|milliseconds?)$")  # but not ELAN's ss.msec
OTHER_UNITS = re.compile(r"(^|_)(frames?|samples?|minutes|pal|ntsc)(_|$)|(^|_)(mins?|minute|hours?)$")
NUMBER = re.compile(r"\d*\.?\d+([eE]-?\d+)?")
SIX_HOURS = 0.25  # days. In seconds, no passage that ends so soon could be used


def to_seconds(sheet: Sheet, roles: dict[str, str], unit: str | None) -> None:
    """Split a range, convert other units, and add a duration to its start.

    Args:
        sheet: With its columns under their roles. It is changed in place.
        roles: The former column of each that was renamed.
        unit: Of times that are plain numbers, if the user gave it.
    """
    times = [own for own in ("start", "end", "speaks_at") if own in sheet.titles] + ["duration"] * ("duration" in roles)
    if other := [sheet.titles[role] for role in times if OTHER_UNITS.search(plain(sheet.titles[role]))]:
        raise InputError(f"{sheet.name}: '{other[0]}' is not in seconds or milliseconds. Convert it to seconds.")
    stated = {role: "ms" for role in times if MILLISECONDS.search(plain(sheet.titles[role]))}
    units = dict.fromkeys(times, unit or ("s" if stated else _likely_unit(sheet, times, roles))) | stated
    sheet.reading += [f"Took '{sheet.titles[role]}' in {own}." for role, own in units.items() if own != "s"]
    for row_number, row in sheet.rows if times else ():
        if "end" in roles and roles["end"] == roles.get("start") and (ends := TIME_RANGE.fullmatch(row["start"])):
            row["start"], row["end"] = ends.groups()
        try:
            for role in (role for role, own in units.items() if own != "s" and ":" not in row[role]):
                row[role] = _text(READERS["start"](row[role]) * UNITS[units[role]]) if _is_given(row[role]) else ""
            if "duration" in roles:
                start, length = row.get("start") or "0", row.pop("duration")
                row["end"] = _text(READERS["start"](start) + READERS["start"](length)) if _is_given(length) else ""
        except ValueError as error:
            raise InputError(f"{sheet.name}, row {row_number}: {error}.") from None
    if "duration" in roles:
        sheet.titles["end"] = sheet.titles.pop("duration")


def _is_given(cell: str) -> bool:
    return cell.casefold() not in MISSING


def _text(seconds: float) -> str:
    return repr(round(seconds, 6))


def _likely_unit(sheet: Sheet, times: list[str], roles: dict[str, str]) -> str:
    """pandas writes a duration to a workbook in days, and to JSON in milliseconds, which ELAN uses too."""
    last = next((own for own in ("duration", "end") if own in times), "")
    cells = list(filter(_is_given, sheet.cells(last))) if last else []
    if not cells or not all(map(NUMBER.fullmatch, cells)):
        return "s"
    ends = list(map(float, cells))
    if 0 < max(ends) < SIX_HOURS:
        return "days"
    if (
        (last in roles or sheet.name.lower().endswith(".json"))
        and min(ends) >= 1000
        and all(map(float.is_integer, ends))
    ):
        raise InputError(
            f"{sheet.name}: '{sheet.titles[last]}' may be in milliseconds. Add --time-unit ms or --time-unit s."
        )
    return "s"
