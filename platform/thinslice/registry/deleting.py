"""Delete a version everywhere: in the registry, among its artifacts, and in the home."""

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from thinslice import files
from thinslice.errors import InputError
from thinslice.registry import runs
from thinslice.registry.connection import Connection
from thinslice.registry.markers import StoredModel, stored_models
from thinslice.registry.references import BUNDLE, parse_reference
from thinslice.registry.used_registries import other_registries
from thinslice.registry.versions import aliases_of, names, store_aliases, versions_of
from thinslice.scoring.bundle import MANIFEST


def delete_version(connection: Connection, reference: str) -> str:
    """Delete `NAME/3`, or `NAME/KEY` for a bundle that was never registered, and say what became of its aliases."""
    name, _, which = reference.removeprefix("models:/").partition("/")
    if not (parse_reference(name) and which):
        raise InputError(f"Name one version to delete, such as {name or 'NAME'}/1, not '{reference}'.")
    home, client = connection.home, connection.client
    with connection.locked(name):
        registered = versions_of(connection, name)
        known = [StoredModel(name, one.key, home.model(name, one.key), one.number) for one in registered if one.key]
        model = next((one for one in (*known, *stored_models(home, name)) if which in (str(one.number), one.key)), None)
        if model is None:
            raise InputError(f"There is no version {reference}. It has: {', '.join(map(str, registered)) or 'none'}.")
        before = aliases_of(connection, name) if name in names(connection) else {}
        for version in (version for version in registered if version.key == model.key):
            client.delete_model_version(name, str(version.number))
        purge(connection, model)
        if before:
            store_aliases(connection, name, aliases_of(connection, name))
    lost = [f"{name}@{alias}" for alias, number in before.items() if number == model.number]
    words = f"{name}/{which} is deleted." + (f" {' and '.join(lost)} went with it." if lost else "")
    if others := other_registries(home):
        words += (
            f" This home has also used {' and '.join(others)}: with that in MLFLOW_TRACKING_URI, delete it there too."
        )
    return words


def purge(connection: Connection, model: StoredModel) -> None:
    """Delete every copy of the weights of a model that has no version any more. Its report stays."""
    home = connection.home
    for run in runs.runs_where(connection, f"tags.`{runs.KEY}` = '{model.name}/{model.key}'"):
        if "model" in {artifact.path for artifact in connection.client.list_artifacts(run.info.run_id)}:
            get_artifact_repository(run.info.artifact_uri, connection.uri).delete_artifacts("model")
        if runs.REGISTERED in run.data.tags and run.info.lifecycle_stage == "active":
            connection.client.delete_tag(run.info.run_id, runs.REGISTERED)
    for place in (model.folder, home.path("downloads", model.key), home.work(model.key)):
        files.delete(place)
    # A registry that was rebuilt has left its artifacts behind. Those of a version under another name stay.
    in_use = {version.run_id for name in names(connection) for version in versions_of(connection, name)}
    for folder in files.listing(home.path("artifacts"), folders=True):
        manifest = f"{folder}/artifacts/{BUNDLE}/{MANIFEST}"
        if (
            folder.rpartition("/")[2] not in in_use
            and files.exists(manifest)
            and model.key.encode() in files.read(manifest)
        ):
            files.delete(f"{folder}/artifacts/model")
    StoredModel(model.name, model.key, model.folder, model.number, deleted=True).write_marker()
