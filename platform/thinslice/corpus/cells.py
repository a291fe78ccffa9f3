"""The columns that describe a clip, and how each of their cells is read."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from thinslice.corpus.cell_text import CLOCK_TIME, plain
from thinslice.corpus.clips import MAX_SECONDS
from thinslice.corpus.tables import MISSING, number

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
COMMON_LANGUAGE_NAMES = {"bengali": "bn", "mandarin": "zh", "farsi": "fa", "auto": "und", "unknown": "und"}
TRANSCRIPT_FILE = re.compile(
    r"(?i)(.*[/\\].*|(\S+ ){0,2}\S+)\.(txt|vtt|srt|sbv|ass|json|csv|tsv|docx?|rtf|odt|pdf|eaf|textgrid|cha|trs|lab)"
)
TIME_RANGE = re.compile(r"(\d+:[\d:.,]+) ?(?:-+>?|–|to) ?(\d+:[\d:.,]+)")
DAYS = re.compile(r"(?i)(\d+) days?,? (.*)")  # as pandas and Python write a duration
ISO_DURATION = re.compile(r"(?i)P(?:0D)?T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
REGIONS = {"left": (0, 0, 0.5, 1), "right": (0.5, 0, 1, 1), "top": (0, 0, 1, 0.5), "bottom": (0, 0.5, 1, 1)}


def _split(cell: str) -> str:
    if plain(cell) not in SPLITS:
        raise ValueError(f"'{cell}' is not train, validation or test")
    return SPLITS[plain(cell)]


def _seconds(cell: str) -> float:
    if cell.endswith(CLOCK_TIME):
        raise ValueError(
            f"the spreadsheet holds {cell.removesuffix(CLOCK_TIME)}, which may be m:ss read as h:mm; "
            "write it in seconds"
        )
    if days := DAYS.fullmatch(cell):
        return 86_400 * int(days[1]) + _seconds(days[2])
    parts = iso.groups("0") if (iso := ISO_DURATION.fullmatch(cell)) else cell.split(":")
    values = [number(part, MAX_SECONDS if len(parts) == 1 else 60) for part in parts]
    if (
        len(parts) > 3
        or not all(0 <= value < math.inf for value in values)
        or (not iso and max([0, *values[1:]]) >= 60)
    ):
        raise ValueError(f"'{cell}' is not a time in seconds, m:ss or h:mm:ss")
    return sum(value * 60**power for power, value in enumerate(reversed(values)))


def _region(cell: str) -> tuple[float, ...]:
    if plain(cell) in REGIONS:
        return tuple(map(float, REGIONS[plain(cell)]))
    parts = re.split(r"[\s,;]+", cell.strip("()[] "))
    if len(parts) == 4:
        left, top, right, bottom = map(number, parts)
        if 0 <= left < right and 0 <= top < bottom:
            return left, top, right, bottom
    raise ValueError(f"'{cell}' is not left, right, top or bottom, nor the four edges 'left top right bottom'")


@cache
def _language(cell: str) -> str:
    """The shortest ISO 639 code, from a code, a locale or a language's English name."""
    from babel import Locale
    from babel.core import get_global

    names = Locale("en").languages
    codes = {plain(name): code for code, name in names.items()} | COMMON_LANGUAGE_NAMES
    word = plain(cell).split("_")[0]
    code = codes.get(plain(cell)) or (word if word in names else codes.get(word))
    if not (code := code or get_global("language_aliases").get(word)):
        raise ValueError(
            f"'{cell}' is no language's code or English name; write a code such as fr or fr-CH, or leave it empty"
        )
    return "" if code in ("und", "mul", "zxx") else code.split("_")[0]


def _transcript(cell: str) -> str:
    if TRANSCRIPT_FILE.fullmatch(cell):
        raise ValueError(
            f"'{cell}' names a file that is not read; give the words, a .txt, .vtt or .srt file, or nothing"
        )
    return str(cell)


def _audio(cell: str) -> str:
    if plain(cell) in ("left", "right"):
        return "channel 1" if plain(cell) == "left" else "channel 2"
    match = re.fullmatch(r"(track|channel)?\s*(\d{1,2})", cell.casefold())
    if match and int(match[2]) == 0:
        raise ValueError("tracks and channels count from 1")
    return f"{match[1] or 'track'} {int(match[2])}" if match else cell


READERS: dict[str, Callable[[str], Any]] = {
    "person": str,
    "split": _split,
    "transcript": _transcript,
    "language": _language,
    "start": _seconds,
    "end": _seconds,
    "audio": _audio,
    "face_region": _region,
    "speaks_at": _seconds,
}
CLIP_COLUMNS = ("file", "start", "end", "audio", "face_region", "speaks_at")  # rows that agree in these are one clip
RESERVED = ("file", "rater", *READERS)


def read_description(row: dict[str, str], complain: Callable[[str, str], None]) -> dict[str, Any]:
    """Read a row's filled cells that describe its clip, and pass each faulty column and its cause to `complain`."""
    values = {}
    for column, read in READERS.items():
        cell = row.get(column, "")
        # A person may be called NA, and someone may have said "None".
        if cell and (
            column == "person" or cell.casefold() not in (*MISSING, "nat") or (column == "transcript" and cell != "NA")
        ):
            try:
                values[column] = read(cell)
            except ValueError as error:
                complain(column, str(error))
    if values.get("end", math.inf) <= values.get("start", 0):
        complain("end", "the passage ends before it starts")
    if not values.get("start", 0) <= values.get("speaks_at", values.get("start", 0)) <= values.get("end", math.inf):
        complain("speaks_at", "it lies outside the passage; count it from the recording's start")
    return values
