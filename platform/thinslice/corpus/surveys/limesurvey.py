"""LimeSurvey: `CODE[SQ001]` is a subquestion, and answers are coded by their position, as A1 or AO01."""

import re
from collections.abc import Collection

from thinslice.corpus.codebook import Codebook
from thinslice.corpus.tables import Sheet

NAME = "LimeSurvey"
METADATA = {
    "id", "submitdate", "lastpage", "startlanguage", "seed", "token", "startdate", "datestamp", "ipaddr", "refurl",
    "interviewtime",
}  # fmt: skip
CODE = re.compile(r"(?i)(?:AO?|L)(\d+)")


def matches(columns: Collection[str]) -> bool:
    return {"submitdate", "lastpage"} <= set(columns) or any(re.search(r"\w_sq\d{3}(_|$)", own) for own in columns)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    sheet.metadata = set(METADATA)
    if any(sheet.cells("submitdate")):
        sheet.leave_out(lambda row: "" if row["submitdate"] else "an unfinished response")
    for column in sheet.titles:
        cells = set(map(codebook.answer, sheet.cells(column))) - {""}
        if cells and all(map(CODE.fullmatch, cells)):
            sheet.first_codes[column] = 1
    return {"rater": "token" if all(sheet.cells("token")) else "id"}
