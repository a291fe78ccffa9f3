"""Carry out a run on Ray Train. Checkpoints are the loop's own, in the home, so a run resumes on any cluster."""

import json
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
from ray.experimental import internal_kv
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from thinslice import s3
from thinslice.cluster.capacity import acquire
from thinslice.cluster.session import is_embedded, own_error
from thinslice.cluster.visibility import Sentinel, sentinel
from thinslice.cluster.waiting import Bundle, wait_for
from thinslice.cluster.worker import feature_memory, set_up_torch
from thinslice.errors import Failure, InputError
from thinslice.models.device import limited_to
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

    return LoopbackConfig() if is_embedded() else TorchConfig(timeout_s=2 * s3.RETRY_SECONDS + 600)


@dataclass(frozen=True)
class _Work:
    run: Any  # an object reference, so that it is serialised once
    marker: Sentinel
    bundle: Bundle
    rendezvous: str  # a folder, on an embedded cluster
    status: str  # a prefix in Ray's key-value store, for the first worker's progress and for why one stopped


def _work(config: dict[str, _Work]) -> None:
    import torch.distributed as dist

    from thinslice.runs.protocol import carry_out
    from thinslice.store.examples import Examples

    work, context = config["work"], ray.train.get_context()
    run: Run = ray.get(work.run)
    rank, size, reported = context.get_world_rank(), context.get_world_size(), 0.0
    set_up_torch(work.bundle["CPU"])
    gpu = "GPU" in work.bundle
    if work.rendezvous and size > 1:
        attempt = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)
        dist.init_process_group(
            "nccl" if gpu else "gloo", f"file://{work.rendezvous}/{attempt}", rank=rank, world_size=size
        )

    def progress(share: float, detail: str) -> None:
        nonlocal reported
        if rank == 0 and time.monotonic() - reported > REPORT_EVERY_SECONDS:
            internal_kv._internal_kv_put(f"{work.status}/progress", json.dumps([share, detail]))
            reported = time.monotonic()

    try:
        work.marker.check()
        memory = feature_memory(run.recipe.resources, context.get_local_world_size())
        with limited_to("gpu" if gpu else "cpu"):
            carry_out(run, Examples(run.data.locations, memory), progress)
    except (Failure, InputError) as error:  # another try would end the same way, so there must be no restart
        internal_kv._internal_kv_put(f"{work.status}/error", json.dumps([isinstance(error, InputError), str(error)]))


def run_on_workers(run: Run, update: Update) -> None:
    """Restarts are made here, because Ray Train's own wait for a lost node is silent and has no end."""
    asked = run.recipe.resources
    _, bundles = acquire(asked, lambda capacity: capacity.training(run.recipe))
    each = "a GPU" if "GPU" in bundles[0] else count(int(bundles[0]["CPU"]), "CPU")
    say(f"Training on {count(len(bundles), 'worker')} with {each}{' each' * (len(bundles) > 1)}.")
    try:
        with sentinel(run.home) as marker:
            rendezvous, status = scratch_folder() if is_embedded() else "", f"thinslice/{uuid.uuid4().hex}"
            work = _Work(ray.put(run), marker, bundles[0], rendezvous, status)
            for _ in range(1 if is_embedded() else RESTARTS):
                with suppress(ray.train.TrainingFailedError):
                    return _fit(work, len(bundles), update)
                say("A worker was lost. Training goes on from its last checkpoint.")
                wait_for(bundles, asked.wait_minutes)
            _fit(work, len(bundles), update)
    except (ray.exceptions.RayError, ray.train.TrainingFailedError) as error:
        raise own_error(error) from None
    except KeyboardInterrupt:
        ray.shutdown()  # or the workers would train on in a notebook that lives on
        raise


def _fit(work: _Work, workers: int, update: Update) -> None:
    trainer = DataParallelTrainer(
        _work,
        train_loop_config={"work": work},
        backend_config=_backend(workers),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in work.bundle, resources_per_worker=work.bundle
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=scratch_folder(),  # only its controller writes there, on the driver's node
            failure_config=ray.train.FailureConfig(controller_failure_limit=-1 if is_embedded() else 0),
        ),
    )
    _watch(_in_the_background(trainer.fit), work.status, update)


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
        if error := internal_kv._internal_kv_get(f"{status}/error"):
            of_input, message = json.loads(error)
            raise (InputError if of_input else Failure)(message)
        if latest := internal_kv._internal_kv_get(f"{status}/progress"):
            update(*json.loads(latest))
        if ended:
            running.result()
            return
