"""The experiment that gets a home's runs. MLflow keeps one place for artifacts, and one set of rights, for each."""

import os
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from thinslice import files
from thinslice.errors import InputError
from thinslice.store.home import Home

EXPERIMENT = "thinslice"
TAG = "thinslice.experiment"  # on each one that has had runs, so that `forget` finds them all
IN_HOME = "thinslice.artifacts_in_home"  # another tag


def may_write(client: MlflowClient, experiment_id: str) -> bool:
    """MLflow tells only by refusing, so the tag is set. A deleted experiment takes none."""
    try:
        client.set_experiment_tag(experiment_id, TAG, "true")
    except MlflowException as error:
        if error.error_code == "BAD_REQUEST" and TAG in client.get_experiment(experiment_id).tags:
            return True  # another job inserted the tag at the same moment
        if error.error_code not in ("PERMISSION_DENIED", "INVALID_PARAMETER_VALUE", "INVALID_STATE"):
            raise
        return False
    return True


def choose_experiment(client: MlflowClient, home: Home, uri: str, embedded: bool) -> str:
    """That of MLFLOW_EXPERIMENT_NAME; or else the usual one, or one for this home if the usual is someone else's.

    Args:
        client: Of the tracking store.
        home: The home.
        uri: The tracking store's. A server keeps the artifacts; with a bare database they go into the home.
        embedded: Whether the store belongs to this home alone.
    """
    on_server = uri.startswith(("http", "databricks"))
    named = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    own = f"{EXPERIMENT}-{files.digest(home.root, os.environ.get('MLFLOW_TRACKING_USERNAME'))[:8]}"
    for name in [named] if named else [EXPERIMENT, own]:
        found = _found_or_made(client, name, None if on_server else home.path("artifacts"))
        if found and not embedded and _is_another_homes(found, home):
            why = f"keeps its artifacts in another home, {found.artifact_location}"
        elif found and may_write(client, found.experiment_id):
            return str(found.experiment_id)
        else:
            why = "is someone else's, and you may not write to it"
    raise InputError(f"The MLflow experiment '{name}' {why}. Name another in MLFLOW_EXPERIMENT_NAME.")


def _found_or_made(client: MlflowClient, name: str, artifacts: str | None) -> Any:
    """Nothing, if this user may not have it."""
    try:
        if not client.get_experiment_by_name(name):
            try:
                client.create_experiment(name, artifacts, {IN_HOME: "true"} if artifacts else {})
            except MlflowException:  # another job may have just created it
                if not client.get_experiment_by_name(name):
                    raise
        if (found := client.get_experiment_by_name(name)).lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
    except MlflowException as error:
        if error.error_code != "PERMISSION_DENIED":
            raise
        return None
    return found


def _is_another_homes(experiment: Any, home: Home) -> bool:
    """A server's own places end in the experiment's number."""
    ours, place = experiment.name == EXPERIMENT or IN_HOME in experiment.tags, experiment.artifact_location
    return ours and place.endswith("/artifacts") and place != home.path("artifacts")
