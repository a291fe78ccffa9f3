"""`score`: raters' questionnaire answers to a corpus table."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from thinslice import files
from thinslice.corpus.answers import read_answers
from thinslice.corpus.export import check_destination, write_table
from thinslice.corpus.grids import as_sources
from thinslice.corpus.unrated import Paths
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.reports.summaries import Reliability, reliabilities


class Scored(TypedDict):
    rows: int
    clips: int
    raters: int
    traits: dict[str, Reliability]
    notes: list[str]
    out: str | None
    table: NotRequired[list[dict[str, str | float]]]  # unless it was saved


def score(
    answers: Paths, *, questionnaire: str | Sequence[str], out: Place | None = None, reversed: str | None = None
) -> Scored:
    """Make a row for each clip and rater, with each trait from 0 to 1, and say how reliable the traits are.

    Args:
        answers: A table, a DataFrame or a folder of tables, or several of these.
        questionnaire: bfi10, bfi44, ipip50, hexaco60 or a YAML key, or several.
        out: Where to save the table, as .csv, .tsv, .xlsx or .parquet.
        reversed: Whether the reverse-keyed items are `raw` or `recoded`. By default the answers must show it.
    """
    names = [name.strip() for name in (questionnaire.split(",") if isinstance(questionnaire, str) else questionnaire)]
    if reversed not in (None, "raw", "recoded"):
        raise InputError(f"`reversed` must be raw or recoded, not '{reversed}'.")
    read = read_answers(as_sources(answers), names, None if reversed is None else reversed == "recoded")
    clips, raters = (len({row[column] for row in read.rows if row.get(column)}) for column in ("file", "rater"))
    result = Scored(
        rows=len(read.rows), clips=clips, raters=raters, traits=reliabilities(read), notes=read.notes, out=None
    )
    if not out:
        return {**result, "table": read.table("")}
    from pandas import DataFrame

    check_destination(target := files.absolute(out), read.sources)
    write_table(target, DataFrame(read.table(target)))
    return {**result, "out": target}
