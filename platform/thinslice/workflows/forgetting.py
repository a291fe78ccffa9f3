"""`forget`: delete what a home holds about one person. Source recordings are never touched."""

import csv
import io
import posixpath
from collections.abc import Callable
from typing import Any

from thinslice import files
from thinslice.corpus.clips import person_id
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.scoring.bundle import is_bundle, read_manifest
from thinslice.store import people
from thinslice.store.home import Home
from thinslice.store.shards import remove_rows

TABLES = ("predictions.csv", "selection.csv", "rejects.csv", "clips.csv")


def forget(
    person: str, *, home: Place | None = None, confirm: Callable[[dict[str, Any]], bool] = lambda found: True
) -> dict[str, Any]:
    """`confirm` is shown what would be deleted, and decides."""
    place = Home.at(home)
    clips = people.clips_of(place, person)
    if not clips:
        raise InputError(
            f"The home {place.root} holds nothing about '{person}'. Give the name as the `person` column has it."
        )
    found = _remove(place, person, clips, dry_run=True) | {"models": _models_trained_on(place, clips)}
    if not confirm(found):
        return found | {"deleted": False}
    people.record_forgotten(place, person, clips)  # first, so that no later run brings them back
    _remove(place, person, clips, dry_run=False)
    _log_again(place)
    return found | {"deleted": True}


def _remove(home: Home, person: str, clips: set[str], dry_run: bool) -> dict[str, Any]:
    rows = {
        posixpath.basename(folder): remove_rows(folder, lambda _, entry: entry.clip in clips, dry_run=dry_run)
        for folder in files.listing(home.features(), folders=True)
    }
    runs, corpora = files.listing(home.run(), folders=True), files.listing(home.path("corpora"), folders=True)
    notes = {f"{run}/work": f"{run}/work/clips.json" for run in runs}
    work = [folder for folder, note in notes.items() if files.exists(note) and clips & set(files.read_json(note))]
    # MLflow's copies are rewritten in place too, for a registry that has been deleted or is away.
    folders = [*(f"{run}/report" for run in runs), *corpora]
    tables = [place for folder in folders for place in files.listing(folder)] + files.listing(
        home.path("artifacts"), deep=True
    )
    lines = sum(_remove_lines(place, person, clips, dry_run) for place in tables if place.endswith(TABLES))
    sheets = [
        place for place in tables if place.endswith("/faces.html") and not place.startswith(home.path("artifacts"))
    ]
    for place in () if dry_run else (*work, *sheets):
        files.delete(place)
    if not dry_run:
        for folder in (home.features(), home.run(), home.path("corpora")):
            files.delete_drafts(folder)
    return {
        "person": person,
        "clips": len(clips),
        "feature_rows": {folder: number for folder, number in rows.items() if number},
        "table_rows": lines,
        "working_folders": len(work),
        "contact_sheets": len(sheets),
    }


def _remove_lines(place: str, person: str, clips: set[str], dry_run: bool) -> int:
    header, *rows = csv.reader(io.StringIO(files.read(place).decode("utf-8-sig"), newline=""))

    def theirs(row: dict[str, str]) -> bool:
        return row.get("clip") in clips or person_id(row.get("person", "").removeprefix("'")) == person_id(person)

    kept = [row for row in rows if not theirs(dict(zip(header, row, strict=False)))]
    if len(kept) < len(rows) and not dry_run:
        text = io.StringIO()
        csv.writer(text).writerows([header, *kept])
        files.write(place, text.getvalue().encode("utf-8-sig"))
    return len(rows) - len(kept)


def _models_trained_on(home: Home, clips: set[str]) -> list[str]:
    found = []
    for name in files.listing(home.model(), folders=True):
        for folder in files.listing(name, folders=True):
            if is_bundle(folder) and clips & set(read_manifest(folder).data.clips):
                number = (
                    files.read_json(f"{folder}.json")["version"] if files.exists(f"{folder}.json") else "unregistered"
                )
                found.append(f"{posixpath.basename(name)}/{number}")
    return sorted(found)


def _log_again(home: Home) -> None:
    """Replace the tables of runs whose artifacts a server keeps outside the home."""
    from thinslice.registry import runs
    from thinslice.registry.connection import connect

    with connect(
        home, "The home is clean, but the registry's copies of its tables are not: run the command again."
    ) as registry:
        for run in runs.runs_where(registry):
            folder = run.data.tags.get(runs.FOLDER)
            if folder and not run.info.artifact_uri.startswith(home.root) and files.is_folder(home.path(folder)):
                runs.log_folder(registry, run, home.path(folder))
