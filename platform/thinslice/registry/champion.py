"""Who holds the `champion` alias."""

import csv
import tempfile
from collections.abc import Mapping

from thinslice.evaluation.contest import ByClip, Candidate, contest
from thinslice.registry import runs
from thinslice.registry.connection import Connection
from thinslice.registry.references import CHAMPION
from thinslice.registry.versions import Version, aliases_of, find, manifest_of, set_alias
from thinslice.scoring.bundle import Manifest
from thinslice.scratch import scratch_folder
from thinslice.store.people import forgotten_clips

PREDICTIONS = "predictions.csv"
JUDGED = "thinslice.judged"


def challenge(connection: Connection, version: Version, labels: ByClip, people: Mapping[str, int]) -> tuple[bool, str]:
    """Let a version challenge the champion, once. Return whether it now holds the alias, and why.

    `labels` and `people` are those of today's corpus, by clip id.
    """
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
            wins, reason = _judge(connection, version, holder, labels, people)
            why = f"{version} is the new champion: {reason}." if wins else f"{holder} stays the champion: {reason}."
        if wins:
            set_alias(connection, version)
        client.set_model_version_tag(version.name, str(version.number), JUDGED, "true")
    if not wins and holder and holder.key and _has_forgotten(connection, manifest_of(connection, holder)):
        why = f"{holder} was trained on someone who has since been forgotten, so replace it. {why}"
    return wins, why if wins else f"{why} To move it: thinslice models --champion {version}"


def _judge(
    connection: Connection, version: Version, holder: Version, labels: ByClip, people: Mapping[str, int]
) -> tuple[bool, str]:
    if not holder.key:
        return False, "it is not a thinslice model"
    new, old = manifest_of(connection, version), manifest_of(connection, holder)
    if new.traits and old.traits:
        return contest(_candidate(connection, version, new), _candidate(connection, holder, old), labels, people)
    if new.traits or old.traits or new.inputs.keys() != old.inputs.keys():
        return False, "the two are of different kinds"
    # Two pretraining runs have tasks of their own, so their losses do not compare.
    learnt = new.metrics["held_out_loss"] < new.metrics["held_out_loss_before"]
    return learnt, "it is the latest encoder" if learnt else "the new encoder has learnt nothing"


def _has_forgotten(connection: Connection, manifest: Manifest) -> bool:
    return not forgotten_clips(connection.home).isdisjoint(manifest.data.clips)


def _candidate(connection: Connection, version: Version, manifest: Manifest) -> Candidate:
    scores = {}
    if PREDICTIONS in {artifact.path for artifact in connection.client.list_artifacts(version.run_id)}:
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
            path = runs.download(connection, version.run_id, PREDICTIONS, scratch)
            with open(path, encoding="utf-8-sig", newline="") as file:
                rows = [{key.removeprefix("'"): cell for key, cell in row.items()} for row in csv.DictReader(file)]
        scores = {
            row["clip"]: {
                own.name: (float(row[own.column]) - own.low) / (own.high - own.low) for own in manifest.traits
            }
            for row in rows
            if not row["leak"]
        }
    fitted = frozenset(manifest.data.clips).difference(manifest.data.unfitted)
    return Candidate(
        tuple(trait.name for trait in manifest.traits), scores, fitted, _has_forgotten(connection, manifest)
    )
