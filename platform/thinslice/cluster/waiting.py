"""Waiting for nodes: visibly, with the autoscaler's reason, and for `wait_minutes` at most."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from thinslice.cluster.session import is_embedded
from thinslice.errors import Failure
from thinslice.progress import count, duration, say

Bundle = dict[str, float]  # one worker's resources

SAY_EVERY_SECONDS, POLL_SECONDS = 15, 2
REFUSAL = re.compile(r"(?:Failed to launch \S+ node\S* of type \S+ (?!with request)|No available node types).*")
LOG_TAIL = 1 << 18


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _autoscaler_log() -> Path:
    """Only this log has a cloud's own words. It lies on the head, where submitted jobs run."""
    head = next(node for node in live_nodes() if "node:__internal_head__" in node["Resources"])
    return Path(head["ObjectStoreSocketName"]).parents[1] / "logs" / "monitor.log"


class _Wait:
    def __init__(self, bundles: list[Bundle], minutes: float) -> None:
        sizes = ", ".join(f"{size:g} {kind}" for kind, size in bundles[0].items())
        self.wanted, self.minutes = f"{count(len(bundles), 'worker')} with {sizes}", minutes
        self.remedy = "Use `device=cpu`, or other nodes" if "GPU" in bundles[0] else "Use other nodes"
        self.started = self.said = time.monotonic()
        self.log, self.log_start = _autoscaler_log(), 0
        with suppress(OSError):
            self.log_start = self.log.stat().st_size

    def _refusal(self) -> str:
        with suppress(OSError, IndexError), self.log.open(errors="replace") as log:
            log.seek(max(self.log_start, self.log.stat().st_size - LOG_TAIL))
            return f" The autoscaler says: {REFUSAL.findall(log.read())[-1][:400].rstrip('. ')}."
        return ""

    def check_deadline(self) -> None:
        """Fail once the time is up, and report the wait until then."""
        waited = time.monotonic() - self.started
        if waited > 60 * self.minutes:
            refusal = self._refusal()
            remedy = f"{self.remedy}, or mend that" if refusal else "See `ray status`, or raise 'wait_minutes'"
            raise Failure(
                f"The cluster gave no {self.wanted.removeprefix('1 ')} in {duration(waited)}.{refusal} {remedy}. "
                "The same command goes on from what is stored."
            )
        if time.monotonic() - self.said > SAY_EVERY_SECONDS:
            say(f"Waiting for {self.wanted}: {duration(waited)} so far, {self.minutes:g} min at most.{self._refusal()}")
            self.said = time.monotonic()


def wait_for(bundles: list[Bundle], minutes: float, enough: Callable[[], bool] = lambda: False) -> None:
    """Ask for `bundles`, which makes a cluster grow, and wait up to `minutes` for them, or for `enough`."""
    if is_embedded():
        return
    wait, group = _Wait(bundles, minutes), placement_group(bundles)
    try:
        while not (group.wait(POLL_SECONDS) or enough()):
            wait.check_deadline()
    finally:
        remove_placement_group(group)


@dataclass
class NodeWatch:
    """For work that goes on while any node can hold its `bundle`.

    Without such a node, Ray Data and Ray Tune wait for ever, and Ray Data does not even ask for another.
    """

    bundle: Bundle
    minutes: float
    last_poll: float = 0.0

    def _has_node(self) -> bool:
        needs = self.bundle.items()
        return any(all(node["Resources"].get(kind, 0) >= size for kind, size in needs) for node in live_nodes())

    def check(self) -> None:
        if time.monotonic() - self.last_poll > POLL_SECONDS:
            self.last_poll = time.monotonic()
            if not self._has_node():
                wait_for([self.bundle], self.minutes, self._has_node)
