"""A JSON list of objects, as jsPsych and Label Studio save them, to the grid of their CSV export."""

import json
from collections.abc import Iterator
from typing import Any

from thinslice.corpus.cell_text import Grid, cell_text
from thinslice.corpus.limits import limit_cells
from thinslice.errors import InputError


def read_records(name: str, text: str) -> Grid:
    """`name` is the file's. A list or an object in a cell stays JSON."""
    try:
        records = [row for record in json.loads(text) for row in _annotations(record)]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a JSON list of objects, one for each row ({error}).") from None
    header = list(dict.fromkeys(key for record in records for key in record))
    limit_cells(name, len(records) * len(header))
    values = ([record.get(key) for key in header] for record in records)
    return [header, *([cell_text(json.dumps(v) if isinstance(v, list | dict) else v) for v in row] for row in values)]


def _annotations(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Label Studio's full export nests a task's annotations in it. Any other record is one row."""
    if not {"data", "annotations"} <= record.keys():
        yield record
        return
    for one in record["annotations"]:
        annotator, results = one["completed_by"], dict[str, list[Any]]()
        for result in one["result"]:
            results.setdefault(result.get("from_name", "relation"), []).append(result.get("value"))
        yield (
            record["data"]
            | results
            | {
                "annotator": annotator.get("email", annotator.get("id")) if isinstance(annotator, dict) else annotator,
                **{
                    f"annotation_{key}" if key == "id" else key: one.get(key)
                    for key in ("id", "lead_time", "was_cancelled")
                },
            }
        )
