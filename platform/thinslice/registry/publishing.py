"""From a home's bundles to registered versions."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.exceptions import MlflowException

from thinslice.config.schema import dump
from thinslice.errors import InputError
from thinslice.progress import say
from thinslice.registry import runs
from thinslice.registry.connection import Connection, connect
from thinslice.registry.deleting import purge
from thinslice.registry.markers import StoredModel, stored_models
from thinslice.registry.references import BUNDLE, RUN
from thinslice.registry.versions import Version, names, sync_aliases, versions_of
from thinslice.scoring.bundle import copy_bundle, is_bundle, read_manifest
from thinslice.scratch import scratch_folder
from thinslice.store.home import Home


@contextmanager
def open_registry(home: Home, remedy: str = "", fresh: str = "") -> Iterator[Connection]:
    """Connect, and bring the home and the registry into step.

    Args:
        home: The home.
        remedy: What to tell the user if the registry fails.
        fresh: The folder of a bundle that is about to be registered, even if its version was once deleted.
    """
    with connect(home, remedy) as connection:
        sync(connection, fresh)
        yield connection


def publish(connection: Connection, name: str, key: str, number: int = 0) -> Version:
    """Register the home's bundle, unless it is registered, under `number` if that is still free."""
    client, home = connection.client, connection.home
    folder = home.model(name, key)
    manifest = read_manifest(folder)
    params = manifest.recipe | {"data_fingerprint": manifest.data.fingerprint, "clips": len(manifest.data.clips)}
    params |= {"face_detector": manifest.spec.detector.name, "encoders": dump(manifest.spec)["sources"]}
    run_id = runs.log_run(
        connection, f"{name}/{key}", name, params, manifest.metrics, history=manifest.history, folder=home.report(key)
    )

    def registered() -> Version | None:
        return next((version for version in versions_of(connection, name) if version.run_id == run_id), None)

    if version := registered():
        return version
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        if not manifest.spec.traits:
            copy_bundle(folder, f"{scratch}/{BUNDLE}")
        else:
            from thinslice.registry.pyfunc import save_model

            save_model(f"{scratch}/model", folder, manifest)
        runs.upload(connection, run_id, scratch)
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    _create_model(connection, name)
    with connection.locked(name):
        while not (version := registered()):
            tags = {RUN: key, "data_fingerprint": manifest.data.fingerprint}
            made = client.create_model_version(name, source, run_id, tags)
            if int(made.version) < number:  # MLflow only counts up, so a deleted version's number is used up too
                client.delete_model_version(name, made.version)
        StoredModel(name, key, folder, version.number).write_marker()
        client.set_tag(run_id, runs.REGISTERED, "true")
    return version


def _create_model(connection: Connection, name: str) -> None:
    try:
        if not connection.has_model(name):
            connection.client.create_registered_model(name)
    except MlflowException:  # another job may have just created it
        if not connection.has_model(name):
            raise


def sync(connection: Connection, fresh: str = "") -> None:
    """Let the home and the registry agree on deletions, and give an embedded one the models that only its home has."""
    models = [model for model in stored_models(connection.home) if model.folder != fresh]
    if not connection.database:
        _follow_deletions(connection, models)
        return
    with connection.locked():
        missing = _follow_deletions(connection, models)
        for model in sorted(missing, key=lambda model: (not model.number, model.number, model.key)):
            try:
                publish(connection, model.name, model.key, model.number)
            except (MlflowException, InputError) as error:  # one bad bundle must not block the others
                say(f"The model in {model.folder} cannot be registered, and is passed over: {error}")
        for name in {model.name for model in stored_models(connection.home)}.intersection(names(connection)):
            sync_aliases(connection, name)


def _follow_deletions(connection: Connection, models: list[StoredModel]) -> list[StoredModel]:
    """Delete here what a user has deleted there, and return the models that this registry has never had."""
    tagged = runs.runs_where(connection, f"tags.`{runs.REGISTERED}` = 'true'")
    once = {run.data.tags.get(runs.KEY): run.info.run_id for run in tagged}
    versions = {
        (one.name, one.key): one for name in {model.name for model in models} for one in versions_of(connection, name)
    }
    missing = []
    for model in models:
        version, run_id = versions.get((model.name, model.key)), once.get(f"{model.name}/{model.key}")
        if version and connection.database and model.deleted and not is_bundle(model.folder):  # on another machine
            connection.client.delete_model_version(version.name, str(version.number))
            purge(connection, model)
        elif version and connection.database and not model.number:
            dataclasses.replace(model, number=version.number).write_marker()
        elif version or not is_bundle(model.folder):
            continue
        elif run_id and not connection.client.search_model_versions(f"run_id = '{run_id}'"):  # else it was renamed
            say(f"{model.name}/{model.number} was deleted in MLflow, so its weights are deleted too.")
            purge(connection, model)
        elif not run_id and not model.deleted:
            missing.append(model)
    return missing
