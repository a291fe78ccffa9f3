"""Messages and progress bars, all on standard error."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Update = Callable[[float, str], None]
LOG_EVERY_SECONDS = 15


def printable_name(name: str) -> str:
    """With the bytes of a file name that is not UTF-8 written out, as in caf\\xe9.mp4."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def for_terminal(text: str) -> str:
    """Without the control characters by which a user's text could steer a terminal, or reorder a line."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", printable_name(text))


def say(message: str) -> None:
    print(for_terminal(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@contextmanager
def stage(title: str, *, may_end_early: bool = False, may_resume: bool = False) -> Iterator[Update]:
    """Yield `update(share_done, detail)`. A terminal shows a bar, a log a line now and then; both get the time.

    The pace counts from the start, since workers finish in waves. If work may resume, from the first update.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True)
    columns = TextColumn(title, markup=False), BarColumn(20), TaskProgressColumn()
    text = TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, text, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("starting", total=1)
    started, latest, ended = time.monotonic(), "working", threading.Event()
    first = None if may_resume else (started, 0.0)

    def update(share: float, detail: str) -> None:
        nonlocal first, latest
        now = time.monotonic()
        first = first or (now, share)
        if first[1] < share < 1:
            left = (now - first[0]) * (1 - share) / (share - first[1])
            detail += f", {'up to' if may_end_early else 'about'} {duration(left)} left"
        bar.update(task, completed=share, description=detail)
        latest = f"{share:.0%}, {detail}"

    def log() -> None:
        while not ended.wait(LOG_EVERY_SECONDS):
            say(f"{title}: {latest}")

    with ExitStack() as stack:
        if console.is_terminal:
            stack.enter_context(bar)
        else:
            say(f"{title}...")
            threading.Thread(target=log, daemon=True).start()
            stack.callback(ended.set)
        yield update
    say(f"{title}: done in {duration(time.monotonic() - started)}")
