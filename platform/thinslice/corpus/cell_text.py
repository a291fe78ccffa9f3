"""A cell of any kind of table, as text."""

import math
import unicodedata
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Marks for what a workbook's cell holds besides its text. They are refused where the cell is read.
CLOCK_TIME = " (a spreadsheet time)"
NO_VALUE = "(a formula with no stored value)"

Grid = list[list[str]]


def cell_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip().strip("\ufeff\u200b")
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text  # a spreadsheet's text mark
