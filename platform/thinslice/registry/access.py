"""Find out before any work whether a server will take its result."""

from thinslice.errors import InputError
from thinslice.registry.references import named_uris
from thinslice.store.home import Home


def check_access(home: Home, name: str = "") -> None:
    """Refuse unless runs of this `home` can be logged, and versions of the model of this `name` added."""
    if not any(named_uris()):
        return
    from mlflow.exceptions import MlflowException

    from thinslice.registry.connection import connect

    remedy = "No work was started. Check MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
    with connect(home, remedy) as registry:
        registry.experiment  # noqa: B018
        try:
            with registry.locked(name):
                return
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            raise InputError(
                f"The model '{name}' at {registry.shown_uri} is someone else's, and you may not add to it. "
                "Give another --name, or ask its owner for the right to edit it."
            ) from None
