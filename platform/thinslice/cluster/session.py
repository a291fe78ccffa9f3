"""Join the cluster that `RAY_ADDRESS` names, or start one that is quiet and stays on this machine."""

import atexit
import logging
import os
import re
import secrets
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from thinslice.errors import Damaged, Failure, InputError
from thinslice.progress import say
from thinslice.scratch import delete_at_exit, scratch_folder

NAMESPACE = "thinslice-embedded"
LONGEST_SCRATCH = 36  # characters; Ray puts sockets in it, whose paths may have only 107 bytes
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working folder and rebuild the environment
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_SCHEDULER_EVENTS": "0",
    "RAY_DATA_DISABLE_OBJECT_STORE_MEMORY_WARNING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a sweep resumes from the home, not from Tune's snapshots
}
EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this binds every listener to 127.0.0.1
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # even "disabled" is reported
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "SPT_NOENV": "1",  # process titles must not overwrite the environment, by which `scratch` finds what is left
    "RAY_prestart_worker_first_driver": "0",  # they would lack our `runtime_env`, and so get no work
    "GLOO_SOCKET_IFNAME": "lo" if os.uname().sysname == "Linux" else "lo0",
    "NCCL_SOCKET_IFNAME": "lo",
}


def is_embedded() -> bool:
    """False in a job, in a worker, and where the caller has joined a cluster with `ray.init` of their own."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return sys.modules["ray"].get_runtime_context().namespace == NAMESPACE
    return os.environ.get("RAY_ADDRESS", "local") in ("", "local")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def embedded_environment(scratch: Path) -> dict[str, str]:
    """What Ray's own processes start with.

    Ray asks three clouds' metadata services where it runs unless `HOME` holds a cluster's bootstrap file, and it has
    no setting for that. So it gets a scratch `HOME` that holds an empty one.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(scratch), "RAY_TMPDIR": str(scratch)}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def configure() -> None:
    """Ray reads some of these when it is imported, so this runs first."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)


@contextmanager
def _own_sigterm() -> Iterator[None]:
    """`ray.init` puts in a handler that prints a native stack trace. The caller's, if there is one, comes back."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if callable(handler) and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)


@_own_sigterm()
def connect() -> None:
    import ray
    from ray._private import ray_constants

    for name in ("ray", "ray.data", "ray.train", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if ray.is_initialized():
        return
    options = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    if not is_embedded():
        try:
            ray.init(**options)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise Failure(
                f"The Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']} cannot be reached: {error}"
            ) from None
        except RuntimeError as error:
            if not (versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))):
                raise
            (theirs, their_python), (ours, our_python) = versions
            raise Failure(
                f"The cluster runs Ray {theirs} on Python {their_python}, but this is Ray {ours} on Python "
                f"{our_python}, and they must match. Start the cluster from this environment, or install "
                f"thinslice with ray=={theirs} under Python {their_python}."
            ) from None
        return
    say("Starting Ray on this machine...")
    os.environ.update(EMBEDDED)
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray reads that setting on import, which a caller may have done long ago
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    scratch = Path(scratch_folder())
    if len(str(scratch)) > LONGEST_SCRATCH:
        delete_at_exit(link := f"/tmp/ts-{secrets.token_hex(4)}")
        os.symlink(scratch, link)
        scratch = Path(link)
    atexit.register(ray.shutdown)  # runs before the folder is deleted
    # Ray trains in a second thread, whose own malloc arena would ignore `tune_process`.
    workers = {"env_vars": {"HOME": str(Path.home()), "MALLOC_ARENA_MAX": "1"}}
    with _environment(embedded_environment(scratch) | {"TMPDIR": scratch_folder()}):
        # Ray heeds a container's limit, but not `taskset`.
        limited = usable_cpus() if usable_cpus() != os.cpu_count() else None
        ray.init(
            "local",
            num_cpus=limited,
            include_dashboard=False,
            namespace=NAMESPACE,
            runtime_env=workers,
            **options,
        )


def own_error(error: BaseException) -> Exception:
    """What went wrong on a worker, without Ray's wrappers."""
    seen: BaseException | None = error
    while seen is not None:
        error = seen
        if type(error) in (InputError, Damaged, Failure) or type(error).__module__ == "builtins":
            break
        failures = [*getattr(error, "worker_failures", {}).values(), getattr(error, "controller_failure", None)]
        seen = failures[0] or getattr(error, "cause", None) or error.__cause__
    if isinstance(error, InputError | Failure | OSError):
        return error
    lines = str(error).strip().splitlines() or [""]
    return Failure(f"A worker failed with {type(error).__name__}: {lines[0]}")
