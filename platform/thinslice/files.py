"""Files on a disk or on S3, by one set of calls. A place is an absolute path or an `s3://` address."""

import fcntl
import hashlib
import json
import os
import posixpath
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import UnionType
from typing import IO, Any

from thinslice import s3, scratch
from thinslice.errors import Damaged

Place = str | os.PathLike[str]
NETWORK_DISKS = (
    "nfs",
    "nfs4",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "panfs",
    "wekafs",
    "afs",
    "cifs",
    "smb3",
    "smbfs",
    "fuse",
)


def is_remote(place: str) -> bool:
    return place.startswith("s3://")


def absolute(place: Place, folder: str = "") -> str:
    place = os.fspath(place)
    if is_remote(place):
        return place.rstrip("/")
    if is_remote(folder):
        return "s3://" + posixpath.normpath(posixpath.join(folder.removeprefix("s3://"), place))
    return os.path.abspath(os.path.join(folder, os.path.expanduser(place)))


def digest(*parts: Any) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def is_file(place: str) -> bool:
    return s3.is_object(place) if is_remote(place) else Path(place).is_file()


def is_folder(place: str) -> bool:
    return s3.is_folder(place) if is_remote(place) else Path(place).is_dir()


def exists(place: str) -> bool:
    return s3.is_object(place) or s3.is_folder(place) if is_remote(place) else Path(place).exists()


def is_on_network_disk(place: str) -> bool:
    """Locks may not reach other machines there."""
    import psutil

    path = Path(os.path.realpath(place))
    disks = [disk for disk in psutil.disk_partitions(all=True) if path.is_relative_to(disk.mountpoint)]
    nearest = max(reversed(disks), key=lambda disk: len(disk.mountpoint), default=None)
    return not is_remote(place) and nearest is not None and nearest.fstype.partition(".")[0] in NETWORK_DISKS


def is_writable(place: str) -> bool:
    """Whether a file can be made there, as far as can be told without trying."""
    if is_remote(place):
        return True
    folder = next(parent for parent in Path(place).parents if parent.exists())
    return not os.path.isdir(place) and folder.is_dir() and os.access(folder, os.W_OK)


def open_input(place: str) -> Any:
    """For random access. On S3, use it within `s3.retry`, since the object may be replaced meanwhile."""
    return s3.Object(place) if is_remote(place) else open(place, "rb")


def _stream(place: str) -> AbstractContextManager[IO[bytes]]:
    return s3.stream(place) if is_remote(place) else open(place, "rb")


def listing(folder: str, *, deep: bool = False, folders: bool = False, hidden: bool = False) -> list[str]:
    """The files in a folder, sorted. A missing folder is empty.

    Args:
        folder: The folder.
        deep: Look into its subfolders too.
        folders: List its folders instead of its files.
        hidden: Include names that start with a dot.
    """
    if is_remote(folder):
        entries: Iterable[tuple[str, bool]] = (
            (name.rstrip("/"), name.endswith("/")) for name in s3.names_in(folder, deep)
        )
    else:
        entries = _local_entries(folder, deep) if is_folder(folder) else ()
    names = (name for name, is_directory in entries if is_directory == folders)
    return sorted(posixpath.join(folder, name) for name in names if hidden or "/." not in f"/{name}")


def _local_entries(folder: str, deep: bool, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, bool]]:
    """Each entry's name, and whether it is a folder. Links are followed, unless they lead back to a folder `above`."""
    above |= {os.path.realpath(folder)}
    with os.scandir(folder) as entries:
        for entry in entries:
            yield entry.name, entry.is_dir()
            if deep and entry.is_dir() and os.path.realpath(entry) not in above:
                yield from ((f"{entry.name}/{name}", kind) for name, kind in _local_entries(entry.path, deep, above))


def stamp(place: str) -> s3.Stamp:
    """A file's size, and a mark that changes when its content does."""
    if is_remote(place):
        return s3.stamp(place)
    status = os.stat(place)
    return status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}"


def stamps(places: list[str]) -> list[s3.Stamp]:
    """The stamp of each of these `places`, or an empty one for a file that cannot be reached."""
    listed = s3.listed_stamps(remote := list(filter(is_remote, places)))

    def own(place: str) -> s3.Stamp:
        try:
            return listed.get(place) or stamp(place)
        except (FileNotFoundError, PermissionError):
            return 0, ""

    with ThreadPoolExecutor(32) as pool:
        return list((pool.map if remote else map)(own, places))


@s3.retry
def content_hash(place: str) -> str:
    hasher = hashlib.sha256()
    with _stream(place) as stream:
        while block := stream.read(1 << 22):
            hasher.update(block)
    return hasher.hexdigest()[:24]


@s3.retry
def read(place: str) -> bytes:
    with _stream(place) as stream:
        return stream.read()


def write(place: str, content: bytes | memoryview) -> None:
    """Write a file whole or not at all: by renaming on a disk, while S3 shows an object only once it is complete."""
    if is_remote(place):
        s3.write(place, content)
        return
    draft = Path(place).with_name(f".{uuid.uuid4().hex}.part")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            with suppress(OSError):  # some network disks have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)


def read_json(place: str, remedy: str = "Delete it, and run the command again.", kind: type | UnionType = dict) -> Any:
    """Read a value of this `kind` that `write_json` wrote. `remedy` says what to do if the file is damaged."""
    with suppress(ValueError):
        if isinstance(value := json.loads(read(place)), kind):
            return value
    raise Damaged(f"{place} is damaged. {remedy}")


def json_parts(folder: str) -> list[str]:
    """The JSON files that thinslice named by a key or a number, without strays such as Thumbs.db or a backup copy."""
    return [place for place in listing(folder) if re.fullmatch(r"[0-9a-f]+\.json", posixpath.basename(place))]


def write_json(place: str, value: Any, indent: int | None = 1) -> None:
    write(place, json.dumps(value, indent=indent).encode())


def delete(place: str) -> None:
    with suppress(FileNotFoundError):
        if is_remote(place):
            s3.delete(place)
        else:
            shutil.rmtree(place) if is_folder(place) else os.remove(place)


def delete_at_exit(place: str) -> None:
    """Have a file on a disk deleted when this process ends, however it ends."""
    if not is_remote(place):
        scratch.delete_at_exit(place)


def delete_drafts(folder: str) -> None:
    """Delete what killed writers left half done. A live writer holds a lock on its draft."""
    for draft in () if is_remote(folder) else Path(folder).rglob(".*.part"):
        with suppress(OSError), draft.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # An empty draft may not be locked yet, and another machine's lock may not show.
            patience = 3600 if is_on_network_disk(str(draft)) else 0 if draft.stat().st_size else 60
            if not patience or time.time() - draft.stat().st_mtime > patience:
                draft.unlink()


@s3.retry
def _download(place: str, target: str) -> None:
    with _stream(place) as stream, open(target, "wb") as file:
        shutil.copyfileobj(stream, file, 1 << 23)


@contextmanager
def on_disk(place: str) -> Iterator[str]:
    """The path of a file, or of a temporary copy if it is on S3."""
    if not is_remote(place):
        yield place
        return
    with tempfile.NamedTemporaryFile(dir=scratch.scratch_folder()) as copy:
        _download(place, copy.name)
        yield copy.name
