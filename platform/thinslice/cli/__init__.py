"""Parses, calls, prints."""

import atexit
import gc
import importlib
import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from thinslice.cli.parser import parse
from thinslice.errors import Failure, InputError
from thinslice.progress import say

WORKFLOWS = {"demo": "demonstration", "predict": "prediction", "models": "models"}
INTERRUPTED = 130


def main(arguments: list[str] | None = None, *, as_job: bool = False) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Ray's processes are ended too
    try:
        options = parse(arguments, needs_corpus=not as_job)
        command, as_json = options.pop("command"), options.pop("json", False)
        with redirect_stdout(sys.stderr):
            result = _call(command, options, as_job)
        with _output():
            if as_json:
                print(json.dumps(_without_nan(result)))
            else:
                from thinslice.cli.show import SHOWS

                SHOWS[command](result, options)
        return 2 if result.get("errors") else 0
    except BrokenPipeError:
        return 1
    except (InputError, Failure, OSError) as error:
        if "THINSLICE_TRACEBACK" in os.environ:
            raise
        say(f"thinslice: {error}")
        if "--json" in arguments:
            with suppress(OSError), _output():
                print(json.dumps({"error": str(error)}))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        say("Stopped. Run the same command again to go on.")
        return INTERRUPTED


@contextmanager
def _output() -> Iterator[None]:
    """Write it all out now. If it cannot be written, drop the rest, so that the failure is reported once."""
    try:
        yield
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def program(arguments: list[str] | None = None, *, as_job: bool = False) -> int:
    """`main` in a process of its own. Collecting the libraries' objects, now or at exit, would cost seconds."""
    statuses: list[int] = []
    # The first one in runs last, so every library's own clean-up comes before.
    atexit.register(lambda: statuses and os._exit(statuses[0]))
    gc.set_threshold(100_000)
    # By default torch's threads spin for milliseconds as they wait, which doubles the time on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    statuses.append(main(arguments, as_job=as_job))
    return statuses[0]


def job(command: str, *presets: str) -> int:
    """A script in `jobs/`: the command with the script's arguments. Without a corpus it takes the generated one."""
    return program([command, *presets, *sys.argv[1:]], as_job=True)


def _call(command: str, options: dict[str, Any], as_job: bool) -> dict[str, Any]:
    import thinslice

    given = {name: value for name, value in options.items() if name != "home" or command != "score"}
    if "set" in given:
        from thinslice.config.reading import parse_value

        given["set"] = {key: parse_value(key, value) for key, value in given["set"]}
    if as_job and command != "predict" and "corpus" not in given:
        from thinslice.workflows.demonstration import demo_corpus

        say("No corpus was named, so this job uses the generated one.")
        given["corpus"] = demo_corpus(given.get("home"))
    if command == "forget":
        from thinslice.cli.show import confirm_forgetting

        sure = given.pop("yes", False)
        given["confirm"] = lambda found: confirm_forgetting(found, sure)
    module = importlib.import_module(f"thinslice.workflows.{WORKFLOWS[command]}") if command in WORKFLOWS else thinslice
    return getattr(module, command)(**given)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
