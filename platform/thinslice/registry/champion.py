"""Who holds the `champion` alias. It is won on validation or out-of-fold predictions, never on a test split."""

import csv
import tempfile
from collections.abc import Mapping

import numpy as np

from thinslice.evaluation.metrics import mean_r
from thinslice.progress import count
from thinslice.registry import runs
from thinslice.registry.connection import Connection
from thinslice.registry.versions import CHAMPION, Version, aliases_of, find, set_alias

SELECTION = "selection.csv"
JUDGED = "thinslice.judged"
FEWEST_CLIPS = 10

Values = Mapping[str, Mapping[str, float]]  # by clip id, then by trait


def challenge(connection: Connection, version: Version, labels: Values) -> tuple[bool, str]:
    """Let a version challenge the champion, once. Return whether it now holds the alias, and why."""
    client = connection.client
    with connection.locked():
        number = aliases_of(connection, version.name).get(CHAMPION)
        holder = None if number is None else find(connection, f"{version.name}/{number}")
        if holder == version:
            wins, why = True, f"{version} is the champion."
        elif holder is None:
            wins, why = True, f"{version} is the champion, since there was none."
        elif client.get_model_version(version.name, str(version.number)).tags.get(JUDGED):
            wins, why = False, f"{holder} stays the champion: {version} has been judged before."
        else:
            wins, reason = _compare(_selection(connection, version), _selection(connection, holder), labels)
            why = f"{version} is the new champion: {reason}." if wins else f"{holder} stays the champion: {reason}."
        if wins:
            set_alias(connection, version)
        client.set_model_version_tag(version.name, str(version.number), JUDGED, "true")
    return wins, why if wins else f"{why} To move it: thinslice models --champion {version}"


def _selection(connection: Connection, version: Version) -> Values:
    if SELECTION not in {artifact.path for artifact in connection.client.list_artifacts(version.run_id)}:
        return {}
    with tempfile.TemporaryDirectory(prefix="thinslice-") as scratch:
        path = runs.download(connection, version.run_id, SELECTION, scratch)
        with open(path, encoding="utf-8-sig", newline="") as file:
            return {
                row.pop("clip"): {trait: float(value) for trait, value in row.items()} for row in csv.DictReader(file)
            }


def _compare(new: Values, old: Values, labels: Values) -> tuple[bool, str]:
    clips = sorted(set(new) & set(old) & set(labels))
    if len(clips) < FEWEST_CLIPS:
        return False, f"the two cannot be compared, having {count(len(clips), 'validation clip')} in common"
    traits = list(old[clips[0]])
    if lost := [trait for trait in traits if trait not in new[clips[0]]]:
        return False, f"the two cannot be compared, since the new one does not score {lost[0]}"
    new_scores, old_scores, truth = (
        np.array([[side[clip][trait] for trait in traits] for clip in clips]) for side in (new, old, labels)
    )
    challenger, holder = mean_r(new_scores, truth), mean_r(old_scores, truth)
    shared = count(len(clips), "validation clip")
    return (
        challenger > holder,
        f"on the {shared} that both have, the new r is {challenger:.3f} and the old {holder:.3f}",
    )
