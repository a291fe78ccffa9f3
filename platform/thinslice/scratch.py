"""One private folder for a process's temporary files. It goes when the process ends, even by `kill -9`.

A watchdog process waits for a lock on it, which the kernel releases when the owner dies. The watchdog then ends
the processes that were started with TMPDIR in that folder, and deletes it.
"""

import atexit
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

PREFIX, LOCK, LINK = "ts-", "thinslice.lock", "delete-"


@cache
def scratch_folder() -> str:
    parent = tempfile.gettempdir()
    for lock in Path(parent).glob(f"{PREFIX}*/{LOCK}"):  # left when the watchdog was killed too
        with suppress(OSError):
            if lock.stat().st_uid == os.getuid() and lock.stat().st_size:
                _clean_up(lock.parent, wait=False)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    descriptor = os.open(folder / LOCK, os.O_CREAT | os.O_WRONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.write(descriptor, b"held")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([sys.executable, "-P", __file__, folder], start_new_session=True, **quiet)  # type: ignore[call-overload]
    atexit.register(_delete, folder)
    return str(folder)


def delete_at_exit(path: str) -> None:
    """Have a file outside the folder deleted with it."""
    os.symlink(path, f"{scratch_folder()}/{LINK}{uuid.uuid4().hex}")


def _delete(folder: Path) -> None:
    for link in folder.glob(f"{LINK}*"):
        with suppress(OSError):
            os.remove(os.readlink(link))
    shutil.rmtree(folder, ignore_errors=True)


def _clean_up(folder: Path, wait: bool) -> None:
    with open(folder / LOCK, "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        end_processes(str(folder))
        _delete(folder)


def end_processes(folder: str) -> None:
    """Kill the other processes that were started with this `folder` as TMPDIR."""
    import psutil

    ended = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("TMPDIR") == folder:
                process.kill()
                ended.append(process)
    psutil.wait_procs(ended, 2)


if __name__ == "__main__" and not os.fork():  # so that its owner has no child to wait for
    _clean_up(Path(sys.argv[1]), wait=True)
