"""Time rivals in turns, on the same cores."""

import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

_prepared = []


def race(title: str, rivals: dict[str, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[str, object]:
    """Print each rival's median time, and how each of ours compares with the others. Returns their last answers."""
    print(f"\n{title}; rounds: {rounds}", flush=True)
    answers = {name: call() for name, call in rivals.items()} if warm_up else {}
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            started = time.perf_counter()
            answers[name] = call()
            times[name].append(time.perf_counter() - started)
    for name, own in times.items():
        print(f"  {name:<32}{_spread(own, ' s')}")
    ours = [name for name in rivals if name.startswith("thinslice")]
    for name, other in itertools.product(ours, (name for name in rivals if name not in ours)):
        ratios = [theirs / own for theirs, own in zip(times[other], times[name], strict=True)]
        print(f"  the speed of [{name}] over [{other}]: {_spread(ratios, 'x')}", flush=True)
    return answers


def _spread(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.2f}{unit}" + f" ({min(values):.2f} to {max(values):.2f})" * (len(values) > 1)


def show(what: str, answers: dict[str, float]) -> None:
    print(f"  {what}:", "; ".join(f"{name} {value:.4f}" for name, value in answers.items()))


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
