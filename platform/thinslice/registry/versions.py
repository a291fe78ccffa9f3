"""Registered versions and their aliases, and finding one by name."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from thinslice.config.reading import nearest
from thinslice.errors import Damaged, InputError
from thinslice.progress import say
from thinslice.registry import runs
from thinslice.registry.connection import Connection, every_page
from thinslice.registry.markers import read_aliases, write_aliases
from thinslice.registry.references import BUNDLE, CHAMPION, RUN, SYNCED, parse_reference
from thinslice.scoring.bundle import MANIFEST, Manifest, copy_bundle, is_bundle, is_sound, read_manifest
from thinslice.scratch import scratch_folder
from thinslice.store.home import MODEL_NAME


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
    return sorted(name for name in found if MODEL_NAME.fullmatch(name))


def versions_of(connection: Connection, name: str) -> list[Version]:
    return sorted(map(Version.of, connection.client.search_model_versions(f"name = '{name}'")), key=lambda v: v.number)


def aliases_of(connection: Connection, name: str) -> dict[str, int]:
    return {alias: int(number) for alias, number in connection.client.get_registered_model(name).aliases.items()}


def set_alias(connection: Connection, version: Version, alias: str = CHAMPION) -> None:
    connection.client.set_registered_model_alias(version.name, alias, str(version.number))
    store_aliases(connection, version.name, aliases_of(connection, version.name))


def store_aliases(connection: Connection, name: str, aliases: dict[str, int]) -> None:
    write_aliases(connection.home, name, aliases)
    connection.client.set_registered_model_tag(name, SYNCED, json.dumps(aliases))


def sync_aliases(connection: Connection, name: str) -> None:
    own, stored = aliases_of(connection, name), read_aliases(connection.home, name)
    agreed = json.loads(connection.client.get_registered_model(name).tags.get(SYNCED, "{}"))
    if own == agreed:  # else they were changed in MLflow's page, which wins
        numbers = {version.number for version in versions_of(connection, name)}
        for alias, number in stored.items():
            if number in numbers and own.get(alias) != number:
                connection.client.set_registered_model_alias(name, alias, str(number))
                own[alias] = number
    if not own == agreed == stored:
        store_aliases(connection, name, own)


def find(connection: Connection, reference: str) -> Version:
    """`NAME`, `NAME@alias`, `NAME/3`, or the same after `models:/`, or `runs:/ID/model`."""
    if run := re.fullmatch(r"runs:/+(\w+)(/model)?/?", reference):
        found = connection.client.search_model_versions(f"run_id = '{run[1]}'")
        if not found:
            raise InputError(f"The run {run[1]} has no registered model.")
        return Version.of(found[0])
    parts, known = parse_reference(reference), names(connection)
    if not parts or parts.name not in known:
        empty = "It is empty: is --home the one you trained in?"
        hint = nearest(parts.name if parts else reference, known) if known else empty
        raise InputError(f"The registry at {connection.shown_uri} has no model '{reference}'. {hint}")
    versions = {version.number: version for version in versions_of(connection, parts.name)}
    aliases = aliases_of(connection, parts.name)
    if (wanted := parts.resolve(list(versions), aliases)) not in versions:
        choices = [f"{parts.name}@{alias}" for alias in aliases] + [str(version) for version in versions.values()]
        lacking = f"version {parts.number}" if parts.number else f"alias {parts.alias}"
        raise InputError(f"'{parts.name}' has no {lacking}. It has: {', '.join(choices) or 'nothing'}.")
    return versions[wanted]


def bundle_folder(connection: Connection, version: Version) -> str:
    """The version's bundle in this home, fetched from the registry's artifacts if it is not there or is damaged."""
    if not re.fullmatch(r"\w+", version.key):
        raise InputError(f"{version} is not a thinslice model.")
    own, fetched = connection.home.model(version.name, version.key), connection.home.path("downloads", version.key)
    if sound := next(filter(is_sound, (own, fetched)), None):
        return sound
    target = own if is_bundle(own) else fetched
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        if not is_sound(copy := runs.download(connection, version.run_id, BUNDLE, scratch)):
            raise Damaged(
                f"{version} is damaged, in {own} and in the registry too. Run the command that trained it again."
            )
        copy_bundle(copy, target)
    if target == own:
        say(f"The bundle in {own} was damaged, and is restored from the registry's copy.")
    return target


def manifest_of(connection: Connection, version: Version) -> Manifest:
    """From the home, or else from the registry's artifacts, without fetching the weights."""
    with suppress(Damaged, FileNotFoundError):
        return read_manifest(connection.home.model(version.name, version.key))
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        return read_manifest(
            os.path.dirname(runs.download(connection, version.run_id, f"{BUNDLE}/{MANIFEST}", scratch))
        )


def describe(connection: Connection, name: str | None) -> Iterator[dict[str, Any]]:
    """A row for each version of the model of this `name`, or of every model."""
    for model in [find(connection, f"{name}/latest").name] if name else names(connection):
        aliases = aliases_of(connection, model)
        for version in (version for version in versions_of(connection, model) if version.key):
            run = connection.client.get_run(version.run_id)
            params = run.data.params
            network = params["network"] if params["model"] == "gram" else params["model"]
            yield {
                "model": str(version),
                "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
                "network": "encoder" if "held_out_loss" in run.data.metrics else network,
                "modalities": params["modalities"],
                "clips": int(params["clips"]),
                "mean_r": run.data.metrics.get("r/mean"),
                "created": run.info.start_time // 1000,
                "run_id": version.run_id,
            }
