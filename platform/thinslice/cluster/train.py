"""Carry out a run on Ray Train. Checkpoints are the loop's own, in the home, so a run resumes on any cluster."""

import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
import ray.train.collective
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from thinslice import files
from thinslice.cluster.capacity import Capacity, Sentinel, sentinel, wait_for
from thinslice.cluster.session import is_embedded, own_error
from thinslice.cluster.worker import feature_memory, set_up_torch
from thinslice.errors import Failure, InputError
from thinslice.progress import Update, count, say
from thinslice.runs.run import Run
from thinslice.scratch import scratch_folder

RESTARTS = 8
REPORT_EVERY_SECONDS = 1.0


class _LoopbackBackend(Backend):
    """Leaves the process group to the workers, because the TCPStore rendezvous listens on every interface."""

    share_cuda_visible_devices = True


def _backend(workers: int) -> BackendConfig:
    """One worker needs no process group, which spares the driver and Ray's controller from importing torch."""
    if workers == 1:
        return BackendConfig()
    from ray.train.torch import TorchConfig

    class LoopbackConfig(TorchConfig):
        backend_cls = _LoopbackBackend

    return LoopbackConfig() if is_embedded() else TorchConfig(timeout_s=2 * files.RETRY_SECONDS + 600)


@dataclass(frozen=True)
class _Work:
    run: Any  # an object reference, so that it is serialised once
    marker: Sentinel
    threads: float
    gpu: bool
    rendezvous: str  # a folder, on an embedded cluster
    status: str  # where the first worker leaves its progress, or why it stopped


def _work(config: dict[str, _Work]) -> None:
    import torch.distributed as dist

    from thinslice.runs.protocol import carry_out
    from thinslice.store.examples import Examples

    work, context = config["work"], ray.train.get_context()
    run: Run = ray.get(work.run)
    rank, size, reported = context.get_world_rank(), context.get_world_size(), 0.0
    set_up_torch(work.threads)
    if work.rendezvous and size > 1:
        attempt = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)
        dist.init_process_group(
            "nccl" if work.gpu else "gloo", f"file://{work.rendezvous}/{attempt}", rank=rank, world_size=size
        )

    def progress(share: float, detail: str) -> None:
        nonlocal reported
        if rank == 0 and time.monotonic() - reported > REPORT_EVERY_SECONDS:
            files.write_json(work.status, {"share": share, "detail": detail})
            reported = time.monotonic()

    work.marker.check()
    try:
        memory = feature_memory(run.recipe.resources, context.get_local_world_size())
        carry_out(run, Examples(run.data.locations, memory), progress)
    except (Failure, InputError) as error:  # another try would end the same way, so Ray Train must not restart
        files.write_json(work.status, {"error": str(error), "input": isinstance(error, InputError)})


def run_on_workers(run: Run, update: Update) -> None:
    workers, resources = Capacity.now().training(run.recipe)
    wait_for([resources] * workers, run.recipe.resources.wait_minutes)
    gpu, scratch, status = "GPU" in resources, scratch_folder(), f"{run.folder}/status-{uuid.uuid4().hex}.json"
    files.delete_at_exit(status)
    say(
        f"Training on {count(workers, 'worker')} with "
        f"{'a GPU' if gpu else count(int(resources['CPU']), 'CPU')}{' each' * (workers > 1)}."
    )
    try:
        with sentinel(run.home) as marker:
            work = _Work(ray.put(run), marker, resources["CPU"], gpu, scratch if is_embedded() else "", status)
            system, path = files.locate(scratch if is_embedded() else f"{run.folder}/ray")
            trainer = DataParallelTrainer(
                _work,
                train_loop_config={"work": work},
                backend_config=_backend(workers),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=workers, use_gpu=gpu, resources_per_worker=resources
                ),
                run_config=ray.train.RunConfig(
                    name=uuid.uuid4().hex,
                    storage_path=path,
                    storage_filesystem=system,
                    failure_config=ray.train.FailureConfig(max_failures=1 if is_embedded() else RESTARTS),
                ),
            )
            _watch(_in_the_background(trainer.fit), status, update)
    except (ray.exceptions.RayError, ray.train.TrainingFailedError) as error:
        raise own_error(error) from None
    except KeyboardInterrupt:
        ray.shutdown()  # or the workers would train on in a notebook that lives on
        raise
    files.delete(status)


def _in_the_background(call: Callable[[], object]) -> Future[object]:
    """In a daemon thread. Python waits for an executor's threads before it exits, even after Ctrl-C."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _watch(running: Future[object], status: str, update: Update) -> None:
    while True:
        with suppress(TimeoutError):
            running.exception(timeout=0.5)
        ended = running.done()
        latest = files.read_json(status) if files.exists(status) else {}
        if "error" in latest:
            raise (InputError if latest["input"] else Failure)(latest["error"])
        if latest:
            update(latest["share"], latest["detail"])
        if ended:
            running.result()
            return
