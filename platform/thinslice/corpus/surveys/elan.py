"""ELAN's tab-delimited text. A time's header says its form, as in `Begin Time - ss.msec`."""

import re
from collections.abc import Collection

from thinslice.corpus.codebook import Codebook
from thinslice.corpus.tables import Sheet

NAME = "ELAN"
FORMS = ("ss_msec", "hh_mm_ss_ms", "msec")


def matches(columns: Collection[str]) -> bool:
    return any(f"begin_time_{form}" in columns and f"end_time_{form}" in columns for form in FORMS)


def tidy(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    form = next(form for form in FORMS if f"begin_time_{form}" in sheet.titles and f"end_time_{form}" in sheet.titles)
    sheet.metadata = {
        own for own in sheet.titles if own.startswith(("begin_time", "end_time", "duration", "file_path"))
    }
    for _, row in sheet.rows if "file" in sheet.titles else ():  # it names the annotations, which lie by the recording
        row["file"] = re.sub(r"(?i)\.eaf$", "", row["file"])
    return {"start": f"begin_time_{form}", "end": f"end_time_{form}"}
