"""Checks that a worker sees the same home and recordings as the driver."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import ray

from thinslice import files
from thinslice.cluster.capacity import on_node
from thinslice.cluster.session import is_embedded
from thinslice.cluster.waiting import live_nodes
from thinslice.errors import InputError
from thinslice.store.home import Home


def require_visible(place: str) -> None:
    """Refuse a recording's `place` if its whole folder is missing on this worker."""
    if not files.is_remote(place) and not os.path.isdir(os.path.dirname(place)) and not is_embedded():
        raise InputError(
            f"The worker on {ray.util.get_node_ip_address()} cannot open {place}. "
            "Put the corpus where every node reaches it: on S3, or on a shared disk."
        )


@dataclass(frozen=True)
class Sentinel:
    """A file that the driver has just written: a worker that cannot see it has another home."""

    home: Home
    place: str

    def check(self) -> None:
        if not files.exists(self.place):
            raise InputError(
                f"The worker on {ray.util.get_node_ip_address()} cannot see the home {self.home.root}. "
                "Give a home that every node reaches: --home s3://BUCKET/PATH, or a folder on a shared disk."
            )


@contextmanager
def sentinel(home: Home) -> Iterator[Sentinel]:
    """Try it on the live nodes at once. Nodes that join later try it when they get work."""
    marker = Sentinel(home, home.path(f".sentinel-{uuid.uuid4().hex}"))
    files.delete_at_exit(marker.place)
    files.write(marker.place, b"seen")
    try:
        if not is_embedded():
            ray.get([on_node(node, marker.check) for node in live_nodes() if node["Resources"].get("CPU")])
        yield marker
    finally:
        files.delete(marker.place)
