"""A cell of any kind of table, as text."""

import math
import re
import unicodedata
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Marks for what a workbook's cell holds besides its text. They are refused where the cell is read.
CLOCK_TIME = " (a spreadsheet time)"
NO_VALUE = "(a formula with no stored value)"

NUMBER_AND_WORD = re.compile(r"(-?\d+)\s*[-=:.(]?\s*([^\W\d].*)|([^\W\d].*)\((-?\d+)\)")  # 4 - Agree, Agree (4)

Grid = list[list[str]]


class Labelled(str):
    """A value label of SPSS or Stata, which keeps its code."""

    code = ""


def with_code(cell: str) -> str:
    """A rating as text. A value label gets its code in front, as in `4 - Agree`."""
    if not isinstance(cell, Labelled):
        return cell
    return both if NUMBER_AND_WORD.fullmatch(both := f"{cell.code} - {parts(cell)[1]}") else cell.code


def parts(cell: str) -> tuple[str, str]:
    """The number and the word of an answer that has both. Of any other, the cell twice."""
    both = NUMBER_AND_WORD.fullmatch(cell)
    return (both[1] or both[4], (both[2] or both[3]).strip()) if both else (cell, cell)


def plain(name: str) -> str:
    """A column's name without regard to case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def cell_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip().strip("\ufeff\u200b")
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text  # a spreadsheet's text mark
