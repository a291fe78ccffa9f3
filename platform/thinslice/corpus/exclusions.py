"""Rows of a table that are no rater's ratings: totals, aggregates, and those of raters whom the user leaves out."""

import re
from collections.abc import Sequence

from thinslice.config.reading import nearest
from thinslice.corpus.clips import person_id
from thinslice.corpus.tables import Row, Sheet
from thinslice.errors import InputError

TOTALS = ("mean", "average", "median", "sum", "total", "sd", "count")
AGGREGATES = {
    "mean", "average", "avg", "median", "aggr", "agg", "aggregate", "aggregated", "consensus", "overall", "total",
    "all", "pooled", "combined", "gold", "mittelwert", "moyenne", "promedio",
}  # fmt: skip
STATISTICS = {"std", "stdev", "dev", "standard", "deviation", "variance", "error", "range", "sum", "count", "mode"}
INITIALS = {"sd", "se", "sem", "var", "iqr", "min", "max", "n", "s", "p"}  # statistics too, where there is a mean


def leave_out_aggregates(sheet: Sheet) -> None:
    aggregates = _aggregate_raters(set(sheet.cells("rater")))
    rated = {row.get("file") for _, row in sheet.rows if row.get("rater") not in aggregates}

    def reason(row: Row) -> str:
        if row.get("file", next(iter(row.values()))).casefold() in TOTALS:
            return "a row of totals"
        is_aggregate = row.get("rater") in aggregates and row.get("file") in rated
        return f"'{row['rater']}' is an aggregate, not a rater" if is_aggregate else ""

    sheet.leave_out(reason)


def _aggregate_raters(raters: set[str]) -> set[str]:
    def words(rater: str) -> set[str]:
        return set(re.findall(r"\w+", rater.casefold().replace("_", " "))) - {"of", "rating", "raters", "score"}

    def named(vocabulary: set[str]) -> set[str]:
        return {rater for rater in raters if words(rater) and words(rater) <= vocabulary}

    return named(AGGREGATES | STATISTICS | (INITIALS if named(AGGREGATES) else set()))


def settle_raters(sheets: list[Sheet], without: Sequence[str]) -> None:
    """Give each rater the spelling of their first row, so that `Maria` and `maria` are one, and leave some out."""
    spellings: dict[str, str] = {}
    for row in (row for sheet in sheets for _, row in sheet.rows if row.get("rater")):
        row["rater"] = spellings.setdefault(person_id(row["rater"]), str(row["rater"]))
    if unknown := [name for name in without if person_id(name) not in spellings]:
        hint = nearest(unknown[0], list(spellings.values())[:200]) if spellings else "The table names no raters."
        raise InputError(f"--without-raters: no rater is called '{unknown[0]}'. {hint}")
    gone = {spellings[person_id(name)] for name in without}
    for sheet in sheets if gone else ():
        sheet.leave_out(lambda row: f"the rater '{row['rater']}', as you asked" if row.get("rater") in gone else "")
