"""From a home's bundles to registered versions."""

import dataclasses
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from thinslice import files
from thinslice.registry import runs
from thinslice.registry.connection import Connection, connect
from thinslice.registry.versions import BUNDLE, RUN, Version, names, sync_aliases, versions_of
from thinslice.scoring.bundle import copy_bundle, is_bundle, read_manifest
from thinslice.store.home import Home

REGISTERED = "thinslice.registered"


@contextmanager
def open_registry(home: Home, remedy: str = "") -> Iterator[Connection]:
    with connect(home, remedy) as connection:
        sync(connection)
        yield connection


def publish(connection: Connection, name: str, key: str, number: int = 0) -> Version:
    """Register the home's bundle, unless it is registered, under `number` if that is still free."""
    client, home = connection.client, connection.home
    folder = home.model(name, key)
    manifest = read_manifest(folder)
    params = {
        **manifest.blueprint.recipe.values(),
        "data_fingerprint": manifest.data.fingerprint,
        "face_detector": manifest.detector,
    }
    params |= {
        "clips": len(manifest.data.clips),
        "encoders": {role: dataclasses.asdict(source) for role, source in manifest.sources.items()},
    }
    run_id = runs.log_run(
        connection,
        f"{name}/{key}",
        name,
        params,
        manifest.metrics,
        history=manifest.history,
        folder=f"{home.run(key)}/report",
    )

    def registered() -> Version | None:
        return next((version for version in versions_of(connection, name) if version.run_id == run_id), None)

    if version := registered():
        return version
    with tempfile.TemporaryDirectory(prefix="thinslice-") as scratch:
        if manifest.blueprint.pretraining:
            copy_bundle(folder, f"{scratch}/{BUNDLE}")
        else:
            from thinslice.registry.pyfunc import save_model

            save_model(f"{scratch}/model", folder, manifest)
        runs.upload(connection, run_id, scratch)
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    with connection.locked():
        if name not in names(connection):
            client.create_registered_model(name)
        while not (version := registered()):
            tags = {RUN: key, "data_fingerprint": manifest.data.fingerprint}
            made = client.create_model_version(name, source, run_id, tags)
            if int(made.version) < number:  # MLflow only counts up, so a deleted version's number is used up too
                client.delete_model_version(name, made.version)
        files.write_json(f"{folder}.json", {"version": version.number})
        client.set_tag(run_id, REGISTERED, "true")
    return version


def sync(connection: Connection) -> None:
    """Give an embedded registry the models that only its home has, and let both agree on aliases and deletions."""
    if not connection.database:
        return
    home = connection.home
    with connection.locked():
        once = {run.data.tags.get(runs.KEY) for run in runs.runs_where(connection, f"tags.`{REGISTERED}` = 'true'")}
        for name in map(posixpath.basename, files.listing(home.model(), folders=True)):
            registered, missing = {version.key for version in versions_of(connection, name)}, []
            for folder in files.listing(home.model(name), folders=True):
                key = posixpath.basename(folder)
                if key in registered or not is_bundle(folder):
                    continue
                marker = files.read_json(f"{folder}.json") if files.exists(f"{folder}.json") else {}
                if f"{name}/{key}" in once:  # so a user has deleted it, and a rebuilt registry must not bring it back
                    files.write_json(f"{folder}.json", marker | {"deleted": True})
                elif not marker.get("deleted"):
                    missing.append((not marker, marker.get("version", 0), key))
            for _, number, key in sorted(missing):
                publish(connection, name, key, number=number)
            if name in names(connection):
                sync_aliases(connection, name)
