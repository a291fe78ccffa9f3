"""The MLflow server that `MLFLOW_TRACKING_URI` names, or else an SQLite file that belongs to the home."""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from thinslice import files
from thinslice.errors import Damaged, Failure
from thinslice.registry.references import embedded_uri
from thinslice.scratch import scratch_folder
from thinslice.store.home import Home, data_folder

EXPERIMENT = "thinslice"
LOCK = "thinslice-lock"
LOCK_WAIT_SECONDS, STALE_LOCK_SECONDS = 0.2, 120
STORED_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


@dataclass
class Connection:
    home: Home
    uri: str
    database: Path | None  # of an embedded registry
    client: MlflowClient

    @property
    def shown_uri(self) -> str:
        return without_secrets(self.uri)

    def experiment(self) -> str:
        if not (found := self.client.get_experiment_by_name(EXPERIMENT)):
            # A server on another machine cannot reach a home on this disk, so there it chooses the place.
            own = not self.uri.startswith("http") or files.is_remote(self.home.root)
            try:
                return str(self.client.create_experiment(EXPERIMENT, self.home.path("artifacts") if own else None))
            except MlflowException:  # another job may have just created it
                if not (found := self.client.get_experiment_by_name(EXPERIMENT)):
                    raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time. MLflow has no compare-and-set, but only one caller can create a model of a name."""
        if self.database:
            with _file_lock(self.database):
                yield
            return
        while not self._take_lock():
            time.sleep(LOCK_WAIT_SECONDS)
        try:
            yield
        finally:
            with suppress(MlflowException):
                self.client.delete_registered_model(LOCK)

    def _take_lock(self) -> bool:
        try:
            self.client.create_registered_model(LOCK, description="Held while a job registers a model.")
        except MlflowException as error:
            # After a clash the server looks the holder's model up, which may be gone by then.
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"):
                raise
            with suppress(MlflowException):
                if time.time() - self.client.get_registered_model(LOCK).creation_timestamp / 1000 > STALE_LOCK_SECONDS:
                    self.client.delete_registered_model(LOCK)
            return False
        return True


def every_page(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    page = search(*arguments, **options)
    yield from page
    while page.token:
        yield from (page := search(*arguments, **options, page_token=page.token))


def without_secrets(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)


def _file_lock(database: Path) -> FileLock:
    return FileLock(database.with_suffix(".lock"), is_singleton=True)


def embedded_database(home: Home) -> Path:
    if files.is_remote(home.root):  # SQLite cannot live on S3
        return Path(
            data_folder(), "registries", files.digest(home.root, os.environ.get("AWS_ENDPOINT_URL")), "mlflow.db"
        )
    return Path(home.path("mlflow.db"))


@contextmanager
def connect(home: Home, remedy: str = "") -> Iterator[Connection]:
    database = embedded_database(home)
    own = embedded_uri(database)
    uri = os.environ.get("MLFLOW_TRACKING_URI") or own
    try:
        if uri != own:
            yield Connection(home, uri, None, MlflowClient(uri, uri))
            return
        home.prepare()
        database.parent.mkdir(parents=True, exist_ok=True)
        with _file_lock(database):
            if not database.exists():
                _create(database)
            _check(database)
            _follow_move(database, home)
        yield Connection(home, uri, database, MlflowClient(uri, uri))
    except MlflowException as error:
        cause = " ".join(without_secrets(error.message).split())[:300]
        raise Failure(f"The registry at {without_secrets(uri)} failed: {cause} {remedy}".strip()) from None


def _create(database: Path) -> None:
    """Let MLflow build its tables aside, since a kill between its migrations would leave a database it cannot open."""
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        store = SqlAlchemyStore(f"sqlite:///{folder}/mlflow.db", str(database.with_name("artifacts")))
        store.engine.dispose()
        with closing(sqlite3.connect(f"{folder}/mlflow.db")) as draft:
            draft.execute("PRAGMA journal_mode = DELETE")
        files.write(str(database), files.read(f"{folder}/mlflow.db"))


def _check(database: Path) -> None:
    try:
        with closing(sqlite3.connect(database, timeout=60)) as sql:
            sql.execute("SELECT count(*) FROM experiments")
            (state,) = sql.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise Failure(f"{database} is locked by another program. Close that, and try again.") from None
        state = str(error)
    if state != "ok":
        raise Damaged(
            f"{database} is damaged ({' '.join(state.split())}). Restore it from a backup, or delete it: versions and "
            "aliases are then rebuilt from the home's models."
        )


def _follow_move(database: Path, home: Home) -> None:
    """MLflow stores absolute paths and cannot change them, so those of a home that was moved are rewritten here."""
    with closing(sqlite3.connect(database, timeout=60)) as sql, sql:
        row = sql.execute("SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]).fetchone()
        if row and row[0] != (new := home.path("artifacts")):
            for table, columns in STORED_PATHS.items():
                for column in columns:
                    sql.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [row[0], new])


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
