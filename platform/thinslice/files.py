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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import UnionType
from typing import IO, Any, ParamSpec, TypeVar

from pyarrow import fs

from thinslice import scratch
from thinslice.errors import Damaged, Failure

Place = str | os.PathLike[str]
P = ParamSpec("P")
T = TypeVar("T")

RETRY_SECONDS = 180
TRANSIENT_S3_ERRORS = (
    "NETWORK_CONNECTION",
    "SLOW_DOWN",
    "INTERNAL_FAILURE",
    "SERVICE_UNAVAILABLE",
    "UNKNOWN",
    "TIMEOUT",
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


@cache
def _s3(bucket: str) -> fs.FileSystem:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1", request_timeout=60)
    return fs.S3FileSystem(region=fs.resolve_s3_region(bucket), request_timeout=60)


def locate(place: str) -> tuple[fs.FileSystem, str]:
    if is_remote(place):
        path = place.removeprefix("s3://")
        return _s3(path.split("/")[0]), path
    return fs.LocalFileSystem(), place


def retry(call: Callable[P, T]) -> Callable[P, T]:
    """Try a call again while S3 is away or busy."""

    @wraps(call)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                return call(*args, **kwargs)
            except OSError as error:
                if "AWS Error" not in str(error) or not any(code in str(error) for code in TRANSIENT_S3_ERRORS):
                    raise
                if time.monotonic() > deadline:
                    raise Failure(f"S3 has not answered for {RETRY_SECONDS} s: {error}") from error
                time.sleep(2)

    return retrying


@retry
def _remote_type(place: str) -> fs.FileType:
    system, path = locate(place)
    return system.get_file_info(path).type


# On a disk these use Python's own calls, since pyarrow refuses a name that is not UTF-8.


def is_file(place: str) -> bool:
    return _remote_type(place) == fs.FileType.File if is_remote(place) else Path(place).is_file()


def is_folder(place: str) -> bool:
    return _remote_type(place) == fs.FileType.Directory if is_remote(place) else Path(place).is_dir()


def exists(place: str) -> bool:
    return _remote_type(place) != fs.FileType.NotFound if is_remote(place) else Path(place).exists()


def is_writable(place: str) -> bool:
    """Whether a file can be made there, as far as can be told without trying."""
    if is_remote(place):
        return True
    folder = next(parent for parent in Path(place).parents if parent.exists())
    return not os.path.isdir(place) and folder.is_dir() and os.access(folder, os.W_OK)


def open_input(place: str) -> IO[bytes]:
    if is_remote(place):
        system, path = locate(place)
        return system.open_input_file(path)
    return open(place, "rb")


@retry
def listing(folder: str, *, deep: bool = False, folders: bool = False, hidden: bool = False) -> list[str]:
    """The files in a folder, sorted. A missing folder is empty.

    Args:
        folder: The folder.
        deep: Look into its subfolders too.
        folders: List its folders instead of its files.
        hidden: Include names that start with a dot.
    """
    if not is_folder(folder):
        return []
    entries = _remote_entries(folder, deep) if is_remote(folder) else _local_entries(folder, deep)
    names = (name for name, is_directory in entries if is_directory == folders)
    return sorted(posixpath.join(folder, name) for name in names if hidden or "/." not in f"/{name}")


def _remote_entries(folder: str, deep: bool) -> Iterator[tuple[str, bool]]:
    system, path = locate(folder)
    for entry in system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=deep)):
        yield entry.path[len(path) :].lstrip("/"), entry.type == fs.FileType.Directory


def _local_entries(folder: str, deep: bool, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, bool]]:
    """Each entry's name, and whether it is a folder. Links are followed, unless they lead back to a folder `above`."""
    above |= {os.path.realpath(folder)}
    with os.scandir(folder) as entries:
        for entry in entries:
            yield entry.name, entry.is_dir()
            if deep and entry.is_dir() and os.path.realpath(entry) not in above:
                yield from ((f"{entry.name}/{name}", kind) for name, kind in _local_entries(entry.path, deep, above))


@retry
def stamp(place: str) -> tuple[int, str]:
    """A file's size, and a mark that changes when its content does."""
    if not is_remote(place):
        status = os.stat(place)
        return status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}"
    system, path = locate(place)
    with system.open_input_file(path) as stream:
        return stream.size(), stream.metadata()["ETag"].decode()


@retry
def content_hash(place: str) -> str:
    hasher = hashlib.sha256()
    with open_input(place) as stream:
        while block := stream.read(1 << 22):
            hasher.update(block)
    return hasher.hexdigest()[:24]


@retry
def read(place: str) -> bytes:
    with open_input(place) as stream:
        return stream.read()


@retry
def write(place: str, content: bytes | memoryview) -> None:
    """Write a file whole or not at all: by renaming on a disk, while S3 shows an object only once it is complete."""
    if is_remote(place):
        system, path = locate(place)
        with system.open_output_stream(path, compression=None) as stream:
            stream.write(content)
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


@retry
def delete(place: str) -> None:
    with suppress(FileNotFoundError):
        if is_remote(place):
            system, path = locate(place)
            system.delete_dir(path) if is_folder(place) else system.delete_file(path)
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
            if draft.stat().st_size or time.time() - draft.stat().st_mtime > 60:  # else it may not be locked yet
                draft.unlink()


@retry
def _download(place: str, target: str) -> None:
    system, path = locate(place)
    with system.open_input_stream(path, compression=None) as stream, open(target, "wb") as file:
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
