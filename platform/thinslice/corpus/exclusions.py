"""Rows of a table that are no rater's ratings: previews, rejected work and aggregates."""

import re

Row = dict[str, str]  # by plain column name

TOTALS = ("mean", "average", "median", "sum", "total", "sd", "count")
AGGREGATES = {
    "mean", "average", "avg", "median", "aggr", "agg", "aggregate", "aggregated", "consensus", "overall", "total",
    "all", "pooled", "combined", "gold", "mittelwert", "moyenne", "promedio",
}  # fmt: skip
STATISTICS = {"std", "stdev", "dev", "standard", "deviation", "variance", "error", "range", "sum", "count", "mode"}
INITIALS = {"sd", "se", "sem", "var", "iqr", "min", "max", "n", "s", "p"}  # statistics too, where there is a mean
# Qualtrics' `Status`, exported as a number or as text.
QUALTRICS_STATUS = {
    **dict.fromkeys(("1", "17", "survey preview", "offline survey preview"), "a survey preview"),
    **dict.fromkeys(("2", "survey test"), "a test response"),
    **dict.fromkeys(("8", "9", "12", "spam", "survey preview spam", "imported spam"), "flagged as spam"),
}


def exclusions(rows: list[Row]) -> list[str]:
    """For each row, why it is left out, or nothing."""
    aggregates = _aggregate_raters({row.get("rater", "") for row in rows})
    rated = {row.get("file") for row in rows if row.get("rater") not in aggregates}

    def reason(row: Row) -> str:
        if row.get("file", next(iter(row.values()))).casefold() in TOTALS:
            return "a row of totals"
        if row.get("rater") in aggregates and row.get("file") in rated:
            return f"'{row['rater']}' is an aggregate, not a rater"
        if row.get("assignmentstatus", "").casefold() == "rejected":
            return "rejected on MTurk"
        return _qualtrics(row) if "startdate" in row or "responseid" in row else ""

    return [reason(row) for row in rows]


def _aggregate_raters(raters: set[str]) -> set[str]:
    def words(rater: str) -> set[str]:
        return set(re.findall(r"\w+", rater.casefold().replace("_", " "))) - {"of", "rating", "raters", "score"}

    def named(vocabulary: set[str]) -> set[str]:
        return {rater for rater in raters if words(rater) and words(rater) <= vocabulary}

    return named(AGGREGATES | STATISTICS | (INITIALS if named(AGGREGATES) else set()))


def _qualtrics(row: Row) -> str:
    by_channel = {"preview": "a survey preview", "test": "a test response"}.get(row.get("distributionchannel", ""), "")
    return QUALTRICS_STATUS.get(row.get("status", "").casefold(), by_channel)
