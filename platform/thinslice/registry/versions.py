"""Registered versions and their aliases, and finding one by name."""

import json
import re
import tempfile
from dataclasses import dataclass
from typing import Any

from thinslice import files
from thinslice.config.typed import nearest
from thinslice.errors import InputError
from thinslice.registry import runs
from thinslice.registry.connection import LOCK, Connection, every_page
from thinslice.scoring.bundle import copy_bundle, is_bundle
from thinslice.store.home import MODEL_NAME

CHAMPION = "champion"
RUN = "thinslice.run"
BUNDLE = "model/data/bundle"  # within a run's artifacts
SYNCED = "thinslice.aliases"  # the aliases as they were when the home and the registry last agreed


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str  # MLflow's
    key: str  # the home's

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"

    @classmethod
    def of(cls, entity: Any) -> "Version":
        return cls(entity.name, int(entity.version), entity.run_id, entity.tags.get(RUN, ""))


def names(connection: Connection) -> list[str]:
    """A team's server may hold other people's models too, under names that would break a query."""
    found = (model.name for model in every_page(connection.client.search_registered_models, max_results=1000))
    return sorted(name for name in found if name != LOCK and MODEL_NAME.fullmatch(name))


def versions_of(connection: Connection, name: str) -> list[Version]:
    return sorted(map(Version.of, connection.client.search_model_versions(f"name = '{name}'")), key=lambda v: v.number)


def aliases_of(connection: Connection, name: str) -> dict[str, int]:
    return {alias: int(number) for alias, number in connection.client.get_registered_model(name).aliases.items()}


def set_alias(connection: Connection, version: Version, alias: str = CHAMPION) -> None:
    connection.client.set_registered_model_alias(version.name, alias, str(version.number))
    _write_aliases(connection, version.name, aliases_of(connection, version.name))


def _write_aliases(connection: Connection, name: str, aliases: dict[str, int]) -> None:
    files.write_json(connection.home.model(name, "aliases.json"), aliases)
    connection.client.set_registered_model_tag(name, SYNCED, json.dumps(aliases))


def sync_aliases(connection: Connection, name: str) -> None:
    place = connection.home.model(name, "aliases.json")
    own, stored = aliases_of(connection, name), files.read_json(place) if files.exists(place) else {}
    agreed = json.loads(connection.client.get_registered_model(name).tags.get(SYNCED, "{}"))
    if own == agreed:  # else they were changed in MLflow's page, which wins
        numbers = {version.number for version in versions_of(connection, name)}
        for alias, number in stored.items():
            if number in numbers and own.get(alias) != number:
                connection.client.set_registered_model_alias(name, alias, str(number))
                own[alias] = number
    if not own == agreed == stored:
        _write_aliases(connection, name, own)


def find(connection: Connection, reference: str) -> Version:
    """`NAME`, `NAME@alias`, `NAME/3`, or the same after `models:/`, or `runs:/ID/model`."""
    if run := re.fullmatch(r"runs:/+(\w+)(/model)?/?", reference):
        found = connection.client.search_model_versions(f"run_id = '{run[1]}'")
        if not found:
            raise InputError(f"The run {run[1]} has no registered model.")
        return Version.of(found[0])
    parts = re.fullmatch(rf"(?:models:/+)?({MODEL_NAME.pattern})(?:@([\w-]+)|/(\d+|latest))?", reference)
    known = names(connection)
    if not parts or parts[1] not in known:
        hint = (
            nearest(parts[1] if parts else reference, known)
            if known
            else "It is empty: is --home the one you trained in?"
        )
        raise InputError(f"The registry at {connection.shown_uri} has no model '{reference}'. {hint}")
    name, alias, number = parts.groups()
    versions, aliases = (
        {version.number: version for version in versions_of(connection, name)},
        aliases_of(connection, name),
    )
    wanted = (
        max(versions, default=0) if number == "latest" else int(number) if number else aliases.get(alias or CHAMPION)
    )
    if wanted not in versions:
        choices = [f"{name}@{alias}" for alias in aliases] + [str(version) for version in versions.values()]
        raise InputError(
            f"'{name}' has no {f'version {number}' if number else f'alias {alias or CHAMPION}'}. It has: "
            f"{', '.join(choices) or 'nothing'}."
        )
    return versions[wanted]


def bundle_folder(connection: Connection, version: Version) -> str:
    """The version's bundle in this home, fetched from the registry's artifacts if another home made it."""
    if not re.fullmatch(r"\w+", version.key):
        raise InputError(f"{version} is not a thinslice model.")
    for folder in (connection.home.model(version.name, version.key), connection.home.path("downloads", version.key)):
        if is_bundle(folder):
            return folder
    with tempfile.TemporaryDirectory(prefix="thinslice-") as scratch:
        copy_bundle(runs.download(connection, version.run_id, BUNDLE, scratch), folder)
    return folder
