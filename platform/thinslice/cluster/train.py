"""Run a plan on Ray Train. Checkpoints are the loop's own, in the home, so a run resumes on any cluster."""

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
from thinslice.cluster.capacity import Beacon, Capacity, beacon, wait_for
from thinslice.cluster.session import is_embedded, own_error
from thinslice.cluster.worker import feature_memory, set_up_torch
from thinslice.errors import Failure, InputError
from thinslice.progress import Update, count, say
from thinslice.scratch import scratch_folder
from thinslice.store.home import Home
from thinslice.training.plan import Plan

RESTARTS = 8
REPORT_EVERY_SECONDS = 1.0


class _LoopbackBackend(Backend):
    """Leaves the process group to the workers, because torch's usual meeting point listens on every interface."""

    share_cuda_visible_devices = True


def _backend(workers: int) -> BackendConfig:
    """One worker needs no process group, which spares the driver and Ray's controller from importing torch."""
    if workers == 1:
        return BackendConfig()
    from ray.train.torch import TorchConfig

    class LoopbackConfig(TorchConfig):
        backend_cls = _LoopbackBackend

    return LoopbackConfig() if is_embedded() else TorchConfig(timeout_s=2 * files.PATIENCE_SECONDS + 600)


@dataclass(frozen=True)
class _Work:
    plan: Any  # a reference, so that the plan travels once
    signal: Beacon
    threads: float
    gpu: bool
    meeting: str  # a folder, on an embedded cluster
    news: str  # where the first worker leaves its progress, or why it stopped


def _work(config: dict[str, _Work]) -> None:
    import torch.distributed as dist

    from thinslice.store.examples import Examples
    from thinslice.training.protocol import run_plan

    work, context = config["work"], ray.train.get_context()
    plan: Plan = ray.get(work.plan)
    rank, size, reported = context.get_world_rank(), context.get_world_size(), 0.0
    set_up_torch(work.threads)
    if work.meeting and size > 1:
        attempt = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)
        dist.init_process_group(
            "nccl" if work.gpu else "gloo", f"file://{work.meeting}/{attempt}", rank=rank, world_size=size
        )

    def progress(share: float, detail: str) -> None:
        nonlocal reported
        if rank == 0 and time.monotonic() - reported > REPORT_EVERY_SECONDS:
            files.write_json(work.news, {"share": share, "detail": detail})
            reported = time.monotonic()

    work.signal.check()
    try:
        run_plan(
            plan,
            Examples(plan.locations, feature_memory(plan.blueprint.recipe, context.get_local_world_size())),
            progress,
        )
    except (Failure, InputError) as error:  # another try would end the same way, so Ray Train must not restart
        files.write_json(work.news, {"error": str(error), "input": isinstance(error, InputError)})


def run_on_workers(plan: Plan, home: Home, update: Update) -> None:
    recipe = plan.blueprint.recipe
    workers, resources = Capacity.now().training(recipe)
    wait_for([resources] * workers, recipe.wait_minutes)
    gpu, scratch, news = "GPU" in resources, scratch_folder(), f"{plan.folder}/news-{uuid.uuid4().hex}.json"
    files.delete_at_exit(news)
    say(
        f"Training on {count(workers, 'worker')} with "
        f"{'a GPU' if gpu else count(int(resources['CPU']), 'CPU')}{' each' * (workers > 1)}."
    )
    try:
        with beacon(home) as signal:
            work = _Work(ray.put(plan), signal, resources["CPU"], gpu, scratch if is_embedded() else "", news)
            system, path = files.locate(scratch if is_embedded() else f"{plan.folder}/ray")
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
            _watch(_in_the_background(trainer.fit), news, update)
    except (ray.exceptions.RayError, ray.train.TrainingFailedError) as error:
        raise own_error(error) from None
    except KeyboardInterrupt:
        ray.shutdown()  # or the workers would train on in a notebook that lives on
        raise
    files.delete(news)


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


def _watch(running: Future[object], news: str, update: Update) -> None:
    while True:
        with suppress(TimeoutError):
            running.exception(timeout=0.5)
        ended = running.done()
        latest = files.read_json(news) if files.exists(news) else {}
        if "error" in latest:
            raise (InputError if latest["input"] else Failure)(latest["error"])
        if latest:
            update(latest["share"], latest["detail"])
        if ended:
            running.result()
            return
