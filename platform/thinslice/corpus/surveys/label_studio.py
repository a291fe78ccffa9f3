"""Label Studio: a row for each annotation. A control's result is JSON, and an upload's name has a random prefix."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from thinslice.corpus.cell_text import cell_text
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.surveys.reshaping import from_json
from thinslice.corpus.tables import Sheet

NAME = "Label Studio"
METADATA = {"id", "annotation_id", "lead_time", "created_at", "updated_at", "agreement", "history", "was_cancelled"}
SERVED = re.compile(r"(?i)(?:https?://[^/]+)?/data/(?:upload/\d+/(?:[0-9a-f]{8}-)?|local-files/?\?d=)(.+)")
VALUES = ("rating", "number", "choices", "text")


def matches(columns: Collection[str]) -> bool:
    return "annotation_id" in columns and ("lead_time" in columns or "annotator" in columns)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    sheet.metadata = set(METADATA)
    sheet.leave_out(lambda row: "" if row["annotation_id"] else "a task without an annotation")
    sheet.leave_out(lambda row: "a skipped task" if row.get("was_cancelled", "").casefold() == "true" else "")
    sheet.rows = [(number, {column: _value(cell) for column, cell in row.items()}) for number, row in sheet.rows]
    return {}


def _value(cell: str) -> str:
    """Of a control with one result, or the name of a served file. Several results stay JSON, which no reader takes."""
    if served := SERVED.fullmatch(cell):
        return unquote(served[1])
    results = from_json(cell)
    if not (isinstance(results, list) and len(results) == 1 and isinstance(results[0], dict)):
        return cell
    value = next((own for key, own in results[0].items() if key.casefold() in VALUES), cell)
    return "|".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)
