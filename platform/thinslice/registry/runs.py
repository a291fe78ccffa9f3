"""MLflow runs. Each carries a key, so logging one again, after a kill, never makes a second."""

import posixpath
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, ViewType

from thinslice import files
from thinslice.registry.connection import Connection, every_page
from thinslice.registry.experiments import may_write
from thinslice.registry.used_registries import record_registry
from thinslice.scratch import scratch_folder

KEY, FOLDER, REGISTERED = "thinslice.key", "thinslice.folder", "thinslice.registered"  # tags


def runs_where(connection: Connection, condition: str = "") -> list[Any]:
    experiments = connection.experiments()
    return list(every_page(connection.client.search_runs, experiments, condition, ViewType.ALL)) if experiments else []


def _open_run(connection: Connection, key: str, name: str) -> Any:
    experiment = connection.experiment
    for run in runs_where(connection, f"tags.`{KEY}` = '{key}'"):
        if run.info.experiment_id == experiment or may_write(connection.client, run.info.experiment_id):
            if run.info.lifecycle_stage == "deleted":
                connection.client.restore_run(run.info.run_id)
            return run
    return connection.client.create_run(experiment, tags={KEY: key}, run_name=name)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return flat


def _log_values(
    connection: Connection,
    run: Any,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    history: Iterable[Mapping[str, float]] = (),
) -> None:
    now = int(time.time() * 1000)
    logged = run.data.metrics
    points = [(_metric_name(name), value, 0) for name, value in metrics.items() if value == value]
    points = [point for point in points if logged.get(point[0]) != point[1]]
    curves = ((name, value, int(entry["epoch"])) for entry in history for name, value in entry.items())
    points += [point for point in curves if point[0] not in ("epoch", *logged) and point[1] == point[1]]
    connection.client.log_batch(
        run.info.run_id,
        [Metric(name, value, now, step) for name, value, step in points],
        [Param(name, value) for name, value in flattened(params).items() if name not in run.data.params],
    )


def _metric_name(name: str) -> str:
    """`METRIC/TRAIT` as MLflow takes it: at most 250 characters, which read as a normalised path."""
    return "/".join(re.sub(r"[^\w\-. ]|^\.", "_", part)[:120] for part in name.split("/", 1))


def upload(connection: Connection, run_id: str, folder: str) -> None:
    """File by file, because only then does MLflow replace each whole. Another job may be reading it."""

    def one(place: str) -> None:
        inner, name = posixpath.split(place[len(folder) + 1 :])
        with tempfile.TemporaryDirectory(dir=scratch) as copy:
            Path(copy, name).write_bytes(files.read(place))
            connection.client.log_artifact(run_id, f"{copy}/{name}", inner or None)

    scratch, places = scratch_folder(), files.listing(folder, deep=True)
    with ThreadPoolExecutor(1 if connection.database and not files.is_remote(connection.home.root) else 8) as pool:
        list(map(one, places[:1]))  # which sets MLflow's client up
        list(pool.map(one, places[1:]))


def log_folder(connection: Connection, run: Any, folder: str) -> None:
    """Log, or log again, the files of a run's folder in the home."""
    upload(connection, run.info.run_id, folder)
    connection.client.set_tag(run.info.run_id, FOLDER, folder.removeprefix(f"{connection.home.root}/"))


def download(connection: Connection, run_id: str, path: str, target: str) -> str:
    return str(connection.client.download_artifacts(run_id, path, target))


@contextmanager
def report_files(connection: Connection, run_id: str, names: Iterable[str]) -> Iterator[str]:
    """Yield a temporary folder with those of these files that the run's report has."""
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        for name in {artifact.path for artifact in connection.client.list_artifacts(run_id)}.intersection(names):
            download(connection, run_id, name, folder)
        yield folder


def log_run(
    connection: Connection,
    key: str,
    name: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    *,
    history: Iterable[Mapping[str, float]] = (),
    folder: str = "",
    parent: str = "",
    status: str = "FINISHED",
) -> str:
    with connection.locked():
        run = _open_run(connection, key, name)
        _log_values(connection, run, params, metrics, history)
    if folder:
        record_registry(connection)
        log_folder(connection, run, folder)
    if parent:
        connection.client.set_tag(run.info.run_id, "mlflow.parentRunId", parent)
    connection.client.set_terminated(run.info.run_id, status)
    return str(run.info.run_id)
