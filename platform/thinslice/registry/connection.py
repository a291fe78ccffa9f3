"""The MLflow server that the environment names, or else an SQLite file that belongs to the home."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from thinslice.errors import Failure
from thinslice.registry.database import embedded_database, file_lock, opened
from thinslice.registry.experiments import EXPERIMENT, TAG, choose_experiment
from thinslice.registry.locks import tag_lock
from thinslice.registry.references import embedded_uri, named_uris
from thinslice.scratch import scratch_folder
from thinslice.store.home import Home

CLIENT_LIBRARIES = ("mlflow", "requests", "boto3", "botocore")  # MLflow lets the others' errors through


@dataclass
class Connection:
    home: Home
    uri: str  # of the runs
    shown_uri: str  # of the models, without a password
    database: Path | None  # of an embedded registry
    client: MlflowClient

    @cached_property
    def experiment(self) -> str:
        """For new runs."""
        return choose_experiment(self.client, self.home, self.uri, embedded=bool(self.database))

    def experiments(self) -> list[str]:
        """All that this user can read, and that may hold thinslice's runs."""
        conditions = (f"name = '{EXPERIMENT}'", f"tags.`{TAG}` = 'true'")
        found = (every_page(self.client.search_experiments, ViewType.ALL, filter_string=own) for own in conditions)
        return sorted({experiment.experiment_id for some in found for experiment in some})

    def has_model(self, name: str) -> bool:
        try:
            return bool(self.client.get_registered_model(name))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False

    def locked(self, name: str = "") -> AbstractContextManager[Any]:
        """One writer at a time: of the model of this `name`, or else of the experiment."""
        client = self.client
        if self.database:
            return file_lock(self.database)
        if name and not self.has_model(name):
            return nullcontext()
        read, write, delete = (
            (client.get_registered_model, client.set_registered_model_tag, client.delete_registered_model_tag)
            if name
            else (client.get_experiment, client.set_experiment_tag, client.delete_experiment_tag)
        )
        target = name or self.experiment
        return tag_lock(lambda: read(target).tags, partial(write, target), partial(delete, target))


def every_page(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    page = search(*arguments, **options)
    yield from page
    while page.token:
        yield from (page := search(*arguments, **options, page_token=page.token))


def without_secrets(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)


@contextmanager
def connect(home: Home, remedy: str = "") -> Iterator[Connection]:
    database = embedded_database(home)
    runs, models = named_uris(own := embedded_uri(database))
    try:
        with opened(database, home) if own in (runs, models) else nullcontext(database) as local:
            uris = [embedded_uri(local) if uri == own else uri for uri in (runs, models)]
            embedded = local if runs == models == own else None
            yield Connection(home, uris[0], without_secrets(models), embedded, MlflowClient(*uris))
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in CLIENT_LIBRARIES:
            raise
        cause = " ".join(without_secrets(str(error)).split())[:300]
        where = " and ".join(dict.fromkeys(map(without_secrets, (runs, models))))
        raise Failure(f"The registry at {where} failed: {cause} {remedy}".strip()) from None


def serve_page(connection: Connection, port: int) -> None:
    """Serve MLflow's page for an embedded registry, until Ctrl-C."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", connection.uri, "--artifacts-destination", connection.home.path("artifacts")]
    with suppress(KeyboardInterrupt):
        ended = subprocess.run(
            command,
            env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "TMPDIR": scratch_folder()},
            capture_output=True,
            text=True,
        )
        if ended.returncode > 0:
            raise Failure(f"MLflow's page stopped: {ended.stderr.strip()[-300:]}")
