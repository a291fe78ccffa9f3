"""Time rivals in turns, on the same cores."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

_prepared = []


def race(title: str, rivals: dict[str, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[str, object]:
    """Print each rival's median time, and how many times longer the first one takes. Returns their last answers."""
    answers = {name: call() for name, call in rivals.items()} if warm_up else {}
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            started = time.perf_counter()
            answers[name] = call()
            times[name].append(time.perf_counter() - started)
    print(f"\n{title} ({rounds} rounds)")
    first = next(iter(times.values()))
    for name, own in times.items():
        ratios = [theirs / ours for theirs, ours in zip(first, own, strict=True)]
        spread = f"{statistics.median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  {name:<32}{statistics.median(own):8.2f} s  {spread if own is not first else ''}", flush=True)
    return answers


def processes(count: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def race_apart(title: str, set_ups: dict[str, Callable[[], Callable[[], object]]], rounds: int) -> dict[str, object]:
    """Each rival is set up, and then called, in a process of its own, so that none gains from another's settings."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(processes()) for name in set_ups}
        for done in [pools[name].submit(_prepare, set_up) for name, set_up in set_ups.items()]:
            done.result()
        return race(title, {name: partial(_call_in, pool) for name, pool in pools.items()}, rounds)


def _prepare(set_up):
    _prepared.append(set_up())


def _call():
    return _prepared[0]()


def _call_in(pool):
    return pool.submit(_call).result()
