"""Who holds the `champion` alias."""

from contextlib import nullcontext

import pandas
from pandas import DataFrame

from thinslice import files
from thinslice.analysis.contest import Candidate, contest
from thinslice.registry import runs
from thinslice.registry.connection import Connection
from thinslice.registry.references import CHAMPION
from thinslice.registry.versions import Version, aliases_of, find, manifest_of, set_alias
from thinslice.runs.table import read_held_out
from thinslice.scoring.bundle import Manifest
from thinslice.store.dataset import Dataset
from thinslice.store.home import HELD_OUT
from thinslice.store.people import forgotten_clips

PREDICTIONS = "predictions.csv"
JUDGED = "thinslice.judged"


def challenge(connection: Connection, version: Version, today: Dataset) -> tuple[bool, str]:
    """Let a version challenge the champion, once, by `today`'s labels. Return whether it holds the alias, and why."""
    client = connection.client
    with connection.locked(version.name):
        number = aliases_of(connection, version.name).get(CHAMPION)
        holder = None if number is None else find(connection, f"{version.name}/{number}")
        if holder == version:
            wins, why = True, f"{version} is the champion."
        elif holder is None:
            wins, why = True, f"{version} is the champion, since there was none."
        elif client.get_model_version(version.name, str(version.number)).tags.get(JUDGED):
            wins, why = False, f"{holder} stays the champion: {version} has been judged before."
        else:
            wins, reason = _judge(connection, version, holder, today)
            why = f"{version} is the new champion: {reason}." if wins else f"{holder} stays the champion: {reason}."
        if wins:
            set_alias(connection, version)
        client.set_model_version_tag(version.name, str(version.number), JUDGED, "true")
    if not wins and holder and holder.key and _has_forgotten(connection, manifest_of(connection, holder)):
        why = f"{holder} was trained on someone who has since been forgotten, so replace it. {why}"
    return wins, why if wins else f"{why} To move it: thinslice models --champion {version}"


def _judge(connection: Connection, version: Version, holder: Version, today: Dataset) -> tuple[bool, str]:
    if not holder.key:
        return False, "it is not a thinslice model"
    new, old = manifest_of(connection, version), manifest_of(connection, holder)
    if new.spec.traits and old.spec.traits:
        labels = DataFrame(today.corpus.labels, today.ids, [trait.name for trait in today.corpus.traits])
        people = dict(zip(today.ids, today.corpus.people.tolist(), strict=True))
        return contest(_candidate(connection, version, new), _candidate(connection, holder, old), labels, people)
    if new.spec.traits or old.spec.traits or new.spec.modalities != old.spec.modalities:
        return False, "the two are of different kinds"
    # Two pretraining runs have tasks of their own, so their losses do not compare.
    learnt = new.metrics["held_out_loss"] < new.metrics["held_out_loss_before"]
    return learnt, "it is the latest encoder" if learnt else "the new encoder has learnt nothing"


def _has_forgotten(connection: Connection, manifest: Manifest) -> bool:
    return not forgotten_clips(connection.home).isdisjoint(manifest.data.clips)


def _candidate(connection: Connection, version: Version, manifest: Manifest) -> Candidate:
    """From its held-out table in the home, or else from the registry's copy of its report."""
    traits, folder = manifest.spec.traits, connection.home.report(version.key)
    scores = DataFrame(columns=(names := [trait.name for trait in traits]))
    copy = runs.report_files(connection, version.run_id, (HELD_OUT, PREDICTIONS))
    with nullcontext(folder) if files.exists(f"{folder}/{HELD_OUT}") else copy as folder:
        if files.exists(f"{folder}/{HELD_OUT}"):
            held = read_held_out(f"{folder}/{HELD_OUT}")
            scores = DataFrame(held.scores, held.ids, names)[held.clean]
        elif files.exists(f"{folder}/{PREDICTIONS}"):  # all that format 1 has
            table = pandas.read_csv(f"{folder}/{PREDICTIONS}", dtype={"clip": str}, index_col="clip")
            table = table[table["leak"].isna()].rename(columns=lambda title: title.removeprefix("'"))
            scores = DataFrame({own.name: (table[own.column] - own.low) / (own.high - own.low) for own in traits})
    fitted = frozenset(manifest.data.clips).difference(manifest.data.unfitted)
    return Candidate(scores, fitted, _has_forgotten(connection, manifest), manifest.spec.finds_person)
