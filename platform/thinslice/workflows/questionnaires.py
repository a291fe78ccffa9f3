"""`score`: raters' answers or comparisons to a corpus table."""

from typing import NotRequired, Unpack

from thinslice import files
from thinslice.corpus.codebook import Codebook, TableOptions
from thinslice.corpus.export import check_destination, write_table
from thinslice.corpus.grids import as_sources, place_of
from thinslice.corpus.ratings import collect, label_table, make_absolute
from thinslice.corpus.unrated import Paths
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.reports.summaries import Reliabilities, summarise_ratings


class Scored(Reliabilities):
    out: str | None
    table: NotRequired[list[dict[str, str | float]]]  # unless it was saved


def score(answers: Paths, *, out: Place | None = None, **table: Unpack[TableOptions]) -> Scored:
    """Make labels from 0 to 1 of a questionnaire's answers or of comparisons, and say how reliable they are.

    Args:
        answers: A table, a DataFrame or a folder of tables, or several of these.
        out: Where to save the labels, as .csv, .tsv, .xlsx or .parquet.
        table: How to read them: `questionnaire`, `columns`, `scale` and the other `TableOptions`.
    """
    codebook = Codebook.of(**table)
    found = collect(as_sources(answers), codebook)
    if not (found.answers or found.comparisons):
        raise InputError(
            "Name the questionnaire that these rows answer with --questionnaire, or the two clips that each compares "
            "with --columns first=TITLE,second=TITLE. A table that holds labels needs no `score`: `check` it."
        )
    for sheet in found.sheets:
        make_absolute(sheet, found.finder)
    result = Scored(**summarise_ratings(found), out=None)
    if not out:
        return {**result, "table": label_table(found.sheets, "")}
    from pandas import DataFrame

    inputs = found.sources + ([] if codebook.people is None else [place_of(codebook.people)])
    check_destination(target := files.absolute(out), inputs)
    write_table(target, DataFrame(label_table(found.sheets, target)))
    return {**result, "out": target}
