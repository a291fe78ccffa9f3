"""The embedded registry's SQLite file."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from thinslice import files, s3
from thinslice.errors import Damaged, Failure
from thinslice.registry.experiments import EXPERIMENT, IN_HOME
from thinslice.scratch import scratch_folder
from thinslice.store.home import Home, data_folder

LEASE_SECONDS, LEASE_WAIT_SECONDS = 90, 600  # NFS may show a file's old state for a minute
STORED_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def file_lock(database: Path) -> FileLock:
    return FileLock(database.with_suffix(".lock"), is_singleton=True)


def embedded_database(home: Home) -> Path:
    if files.is_remote(home.root):  # SQLite cannot live on S3
        return Path(data_folder(), "registries", files.digest(home.root, s3.endpoint()), "mlflow.db")
    return Path(home.path("mlflow.db"))


@contextmanager
def opened(database: Path, home: Home) -> Iterator[Path]:
    """Yield the file to work on, for the `database` of a `home`: itself, or a copy if it lies on a network disk."""
    home.prepare()
    database.parent.mkdir(parents=True, exist_ok=True)
    with _local_copy(database) if files.is_on_network_disk(str(database)) else nullcontext(database) as local:
        with file_lock(local):
            if not local.exists():
                _create(local, str(database.with_name("artifacts")))
            _check(local, database)
            _follow_move(local, home)
        yield local


@contextmanager
def _leased(database: Path) -> Iterator[None]:
    marker = database.with_suffix(".lease")
    try:
        (lease := SoftFileLease(marker, lease_duration=LEASE_SECONDS)).acquire(LEASE_WAIT_SECONDS)
    except Timeout:
        raise Failure(f"{database} is in use elsewhere, as by `thinslice models --ui`. End that first.") from None
    token = str(lease.token)
    try:
        yield
    finally:
        lease.release()
        with suppress(OSError):  # filelock knows its marker by the inode number, which a FUSE disk may change
            if token in marker.read_text():
                marker.unlink()


@contextmanager
def _local_copy(database: Path) -> Iterator[Path]:
    """SQLite's locks may not reach other machines, so they take turns by a lease, and each writes the file whole."""
    with _leased(database), tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        copy, before = Path(folder, database.name), database.read_bytes() if database.exists() else b""
        if before:
            copy.write_bytes(before)
        try:
            yield copy
        finally:
            # With a journal beside it, the copy was cut off amid a change. The home's markers make up for that.
            if copy.exists() and not Path(f"{copy}-journal").exists() and (after := copy.read_bytes()) != before:
                files.write(str(database), after)


def _create(database: Path, artifacts: str) -> None:
    """Let MLflow build its tables aside, since a kill between its migrations would leave a database it cannot open."""
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        store = SqlAlchemyStore(f"sqlite:///{folder}/mlflow.db", artifacts)
        store.engine.dispose()
        with closing(sqlite3.connect(f"{folder}/mlflow.db")) as draft:
            draft.execute("PRAGMA journal_mode = DELETE")
        files.write(str(database), files.read(f"{folder}/mlflow.db"))


def _check(local: Path, database: Path) -> None:
    try:
        with closing(sqlite3.connect(local, timeout=60)) as sql:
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
        row = sql.execute(
            "SELECT artifact_location FROM experiments LEFT JOIN experiment_tags USING (experiment_id) "
            "WHERE name = ? OR key = ?",
            [EXPERIMENT, IN_HOME],
        ).fetchone()
        if row and row[0] != (new := home.path("artifacts")):
            for table, columns in STORED_PATHS.items():
                for column in columns:
                    sql.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [row[0], new])
