"""One writer at a time on a server. MLflow has no compare-and-set, so each writer sets a tag and looks for others.

That needs only the right to change the tagged thing, and nobody ever has to remove another user's tag.
"""

import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from mlflow.exceptions import MlflowException

PREFIX = "thinslice.lock."
LONGEST_PAUSE, STALE_SECONDS = 0.4, 120


@contextmanager
def tag_lock(
    tags: Callable[[], Mapping[str, str]], set_tag: Callable[[str, str], None], delete_tag: Callable[[str], None]
) -> Iterator[None]:
    """Hold the lock of a model or an experiment.

    Args:
        tags: Reads its tags.
        set_tag: Sets one.
        delete_tag: Deletes one.
    """
    own, first_seen = PREFIX + uuid.uuid4().hex, dict[tuple[str, str], float]()

    def release(key: str) -> None:
        with suppress(MlflowException):
            delete_tag(key)

    def is_taken() -> bool:
        others = [(key, value) for key, value in tags().items() if key.startswith(PREFIX) and key != own]
        for key, value in list(others):  # its holder's clock may run ahead
            if time.time() - min(float(value), first_seen.setdefault((key, value), time.time())) > STALE_SECONDS:
                others.remove((key, value))
                release(key)
        return bool(others)

    try:
        while True:
            if not is_taken():
                set_tag(own, str(time.time()))
                if not is_taken():
                    break
                release(own)
            time.sleep(random.SystemRandom().uniform(0, LONGEST_PAUSE))
        yield
    finally:
        release(own)
