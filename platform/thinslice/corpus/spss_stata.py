"""SPSS and Stata files. A value that the file declares missing is empty, and one with a value label is that label."""

import io
from typing import Any

from thinslice.corpus.cell_text import Grid, Labelled, cell_text
from thinslice.corpus.limits import limit_cells
from thinslice.errors import InputError

LABELLED = (".sav", ".zsav", ".dta")


def read_labelled(name: str, content: bytes) -> Grid:
    """`name` is the file's, and `content` its bytes."""
    import pyreadstat

    read = pyreadstat.read_dta if name.lower().endswith(".dta") else pyreadstat.read_sav
    try:
        about = read(io.BytesIO(content), metadataonly=True, output_format="dict")[1]
        limit_cells(name, (about.number_rows or 0) * len(about.column_names))
        values, about = read(io.BytesIO(content), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{name} cannot be read as an SPSS or Stata file: {error}") from None
    columns = []
    for title, own in values.items():
        labels = {code: _labelled(code, word) for code, word in about.variable_value_labels.get(title, {}).items()}
        columns.append([title, *(labels.get(value) or cell_text(value) for value in own)])
    return list(map(list, zip(*columns, strict=True)))


def _labelled(code: Any, word: str) -> Labelled:
    label = Labelled(cell_text(word))
    label.code = cell_text(code)
    return label
