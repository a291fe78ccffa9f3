"""Work on many files, with Ray Data."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import ray
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from thinslice.cluster.capacity import Capacity, acquire
from thinslice.cluster.session import connect, own_error
from thinslice.cluster.visibility import Sentinel, require_visible, sentinel
from thinslice.cluster.waiting import Bundle, NodeWatch, live_nodes
from thinslice.config.recipe import Resources
from thinslice.models.device import limited_to
from thinslice.store.hashes import try_hash
from thinslice.store.home import Home
from thinslice.store.jobs import Work

RETRIES = 4  # of a task whose worker or node died. Ray Data's own default is for ever.
HASHES_A_TASK = 64


def _check(marker: Sentinel | None, item: Work[Any]) -> None:
    if marker:
        marker.check()
    for order in (order for order in item.orders if not order.clip.missing):
        require_visible(order.clip.file)


def _whole[T](marker: Sentinel | None, item: Work[T]) -> T:
    _check(marker, item)
    with limited_to("cpu"):
        return item.finish(item.decode())


def _decode(item: Work[Any]) -> tuple[Work[Any], list[Any]]:
    _check(None, item)
    return item, list(item.decode())


def _finish[T](marker: Sentinel | None, item: tuple[Work[T], list[Any]]) -> T:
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
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = -1  # a job of long recordings may take longer than its half hour
    # The keyword for retries is marked as deprecated, but nothing replaces it yet.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    connect()
    rows = [{"number": number, "item": pickle.dumps(item)} for number, item in enumerate(items)]
    return ray.data.from_items(rows, override_num_blocks=len(rows))


def _results(dataset: Any, watch: NodeWatch) -> Iterator[tuple[int, Any]]:
    class Watching(ExecutionCallback):
        def on_execution_step(self, executor: object) -> None:
            watch.check()

    dataset.context.custom_execution_callback_classes = [Watching]
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            yield from ((row["number"], pickle.loads(row["item"])) for row in batch.to_pylist())
    except Exception as error:
        raise own_error(error) from None


def run_jobs[T](
    jobs: Sequence[Work[T]], resources: Resources, encoders: bool, home: Home | None = None
) -> Iterator[tuple[int, T]]:
    """Yield each job's number and result as it ends. CPUs decode; where there are `encoders` and GPUs, those encode."""

    def plan(capacity: Capacity) -> list[Bundle]:
        capacity.workers(resources)  # so that a request that can never be met is refused before hours of decoding
        return [{"CPU": 1, "GPU": 1} if encoders and capacity.uses_gpu(resources) else {"CPU": 1}]

    capacity, [bundle] = acquire(resources, plan)
    try:
        with sentinel(home) if home else nullcontext() as marker:
            if "GPU" in bundle:
                sharing = capacity.encoders_a_gpu
                dataset = _dataset(jobs).map(partial(_apply, _decode), num_cpus=1, max_retries=RETRIES)
                dataset = dataset.map(
                    _Step,
                    fn_constructor_args=[partial(_finish, marker)],
                    compute=ray.data.ActorPoolStrategy(min_size=1, max_size=sharing * capacity.most_workers(resources)),
                    num_gpus=1 / sharing,
                    max_task_retries=RETRIES,
                )
            else:
                dataset = _dataset(jobs).map(partial(_apply, partial(_whole, marker)), num_cpus=1, max_retries=RETRIES)
            yield from _results(dataset, NodeWatch(bundle, resources.wait_minutes))
    except ray.exceptions.RayError as error:
        raise own_error(error) from None


def _hash_some(places: list[str]) -> list[str]:
    for place in places:
        require_visible(place)
    return list(map(try_hash, places))


def has_workers() -> bool:
    connect()
    return any(node["Resources"].get("CPU") for node in live_nodes())


def hash_on_workers(resources: Resources, places: list[str]) -> list[str]:
    parts = [places[start : start + HASHES_A_TASK] for start in range(0, len(places), HASHES_A_TASK)]
    dataset = _dataset(parts).map(partial(_apply, _hash_some), num_cpus=1, max_retries=RETRIES)
    done = dict(_results(dataset, NodeWatch({"CPU": 1}, resources.wait_minutes)))
    return [value for number in range(len(parts)) for value in done[number]]
