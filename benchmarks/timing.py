"""Time rivals in turns, on the same cores."""

import statistics
import time
from collections.abc import Callable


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
