"""`forget`: delete what a home holds about one person. Source recordings are never touched."""

import dataclasses
from collections.abc import Callable
from typing import Any

from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.store import people
from thinslice.store.erasing import Erasure, erase, labels_of
from thinslice.store.home import Home


def forget(
    person: str,
    *,
    undo: bool = False,
    home: Place | None = None,
    confirm: Callable[[dict[str, Any]], bool] = lambda found: True,
) -> dict[str, Any]:
    """Delete a person's features, transcripts and rows of predictions, and leave them out of later runs.

    Args:
        person: Their name as the `person` column has it or, without that column, their file's.
        undo: Take the person back instead: later runs use them again.
        home: The home. By default THINSLICE_HOME, or the user's data folder.
        confirm: It is shown what would be deleted, and decides.
    """
    from thinslice.registry.forgetting import erase_from_server, models_trained_on

    place, mark = Home.at(home), people.mark(person)
    if undo:
        if not people.take_back(place, mark):
            raise InputError(f"The home {place.root} has not forgotten '{person}'.")
        return {"person": person, "taken_back": True}
    log = people.read_log(place)
    own = people.find_person(place, log, mark)
    erasure = Erasure.of(own, log)
    counts = erase(place, erasure, dry_run=True)
    if not (own.clips or own.refiled or counts.table_rows):
        raise InputError(
            f"The home {place.root} holds nothing about '{person}'. Give the name as the `person` column has it."
        )
    found = {
        "person": person,
        "clips": len(own.clips),
        "files": labels_of(place, log, erasure.clips),
        "kept_files": labels_of(place, log, own.refiled),
        **dataclasses.asdict(counts),
        "models": models_trained_on(place, erasure.clips),
    }
    if not confirm(found):
        return found | {"deleted": False}
    people.record_forgotten(place, own)  # first, so that no later run brings them back
    erase(place, erasure)
    erase_from_server(place, erasure)
    return found | {"deleted": True}
