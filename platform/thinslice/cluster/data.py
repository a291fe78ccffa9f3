"""Work on many files, with Ray Data."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import ray
import ray.data

from thinslice.cluster.capacity import Capacity, Sentinel, sentinel, wait_for
from thinslice.cluster.session import connect, own_error
from thinslice.config.recipe import Resources
from thinslice.errors import InputError
from thinslice.store.hashes import try_hash
from thinslice.store.home import Home
from thinslice.store.jobs import T, Work

RETRIES = 4  # of a task whose worker or node died. Ray Data's own default is for ever.
HASHES_A_TASK = 64


def _whole(marker: Sentinel | None, item: Work[T]) -> T:
    if marker:
        marker.check()
    return item.finish(item.decode())


def _decode(item: Work[Any]) -> tuple[Work[Any], list[Any]]:
    return item, list(item.decode())


def _finish(marker: Sentinel | None, item: tuple[Work[T], list[Any]]) -> T:
    if marker:
        marker.check()
    return item[0].finish(item[1])


class _Step:
    """Applies a call to the Python object that a row carries."""

    def __init__(self, call: Callable[[Any], Any]) -> None:
        self.call = call

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return {"number": row["number"], "item": pickle.dumps(self.call(pickle.loads(row["item"])))}


def _apply(call: Callable[[Any], Any], row: dict[str, Any]) -> dict[str, Any]:
    return _Step(call)(row)


def _dataset(items: Sequence[Any]) -> Any:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = context.enable_rich_progress_bars = False
    # The keyword for retries is marked as deprecated, but nothing replaces it yet.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    connect()
    rows = [{"number": number, "item": pickle.dumps(item)} for number, item in enumerate(items)]
    return ray.data.from_items(rows, override_num_blocks=len(rows))


def _results(dataset: Any) -> Iterator[tuple[int, Any]]:
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            yield from ((row["number"], pickle.loads(row["item"])) for row in batch.to_pylist())
    except Exception as error:
        raise own_error(error) from None


def run_jobs(
    jobs: Sequence[Work[T]], resources: Resources, encoders: bool, home: Home | None = None
) -> Iterator[tuple[int, T]]:
    """Yield each job's number and result as it ends. CPUs decode; where there are `encoders` and GPUs, those encode."""
    capacity = Capacity.now()
    capacity.workers(resources)  # so that a request that can never be met is refused before hours of decoding
    gpu = encoders and capacity.uses_gpu(resources)
    wait_for([{"CPU": 1, "GPU": 1} if gpu else {"CPU": 1}], resources.wait_minutes)
    try:
        with sentinel(home) if home else nullcontext() as marker:
            if gpu:
                pool = ray.data.ActorPoolStrategy(min_size=1, max_size=capacity.most_workers(resources))
                dataset = _dataset(jobs).map(partial(_apply, _decode), num_cpus=1, max_retries=RETRIES)
                arguments = [partial(_finish, marker)]
                dataset = dataset.map(
                    _Step, fn_constructor_args=arguments, compute=pool, num_gpus=1, max_task_retries=RETRIES
                )
            else:
                dataset = _dataset(jobs).map(partial(_apply, partial(_whole, marker)), num_cpus=1, max_retries=RETRIES)
            yield from _results(dataset)
    except ray.exceptions.RayError as error:
        raise own_error(error) from None


def _hash_some(places: list[str]) -> list[str]:
    hashes = list(map(try_hash, places))
    if not any(hashes):
        raise InputError(
            f"The worker on {ray.util.get_node_ip_address()} cannot open {places[0]}. "
            "Put the corpus where every node reaches it: on S3, or on a shared disk."
        )
    return hashes


def hash_on_workers(resources: Resources, places: list[str]) -> list[str]:
    connect()
    wait_for([{"CPU": 1}], resources.wait_minutes)
    parts = [places[start : start + HASHES_A_TASK] for start in range(0, len(places), HASHES_A_TASK)]
    done = dict(_results(_dataset(parts).map(partial(_apply, _hash_some), num_cpus=1, max_retries=RETRIES)))
    return [value for number in range(len(parts)) for value in done[number]]
