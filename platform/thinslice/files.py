"""Files on a disk or on S3, by one set of calls. A place is an absolute path or an `s3://` address."""

import hashlib
import json
import os
import posixpath
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pyarrow import fs

from thinslice.errors import Failure

Place = str | os.PathLike[str]
P = ParamSpec("P")
T = TypeVar("T")

PATIENCE_SECONDS = 180
PASSING_S3_ERRORS = ("NETWORK_CONNECTION", "SLOW_DOWN", "INTERNAL_FAILURE", "SERVICE_UNAVAILABLE", "UNKNOWN", "TIMEOUT")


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


def patient(call: Callable[P, T]) -> Callable[P, T]:
    """Try a call again while S3 is away or busy."""

    @wraps(call)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return call(*args, **kwargs)
            except OSError as error:
                if "AWS Error" not in str(error) or not any(code in str(error) for code in PASSING_S3_ERRORS):
                    raise
                if time.monotonic() > deadline:
                    raise Failure(f"S3 has not answered for {PATIENCE_SECONDS} s: {error}") from error
                time.sleep(2)

    return retrying


@patient
def info(place: str) -> fs.FileInfo:
    system, path = locate(place)
    return system.get_file_info(path)


def exists(place: str) -> bool:
    return info(place).type != fs.FileType.NotFound


def is_folder(place: str) -> bool:
    return info(place).type == fs.FileType.Directory


@patient
def listing(folder: str, *, deep: bool = False, folders: bool = False) -> list[str]:
    """The files (or the folders) in a folder, sorted, without hidden ones. A missing folder is empty."""
    if not is_folder(folder):
        return []
    system, path = locate(folder)
    kind = fs.FileType.Directory if folders else fs.FileType.File
    entries = system.get_file_info(fs.FileSelector(path, recursive=deep))
    names = (entry.path[len(path) :].lstrip("/") for entry in entries if entry.type == kind)
    return sorted(posixpath.join(folder, name) for name in names if "/." not in f"/{name}")


@patient
def stamp(place: str) -> tuple[int, str]:
    """A file's size, and a mark that changes when its content does."""
    if not is_remote(place):
        status = os.stat(place)
        return status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}"
    system, path = locate(place)
    with system.open_input_file(path) as stream:
        return stream.size(), stream.metadata()["ETag"].decode()


@patient
def content_hash(place: str) -> str:
    system, path = locate(place)
    hasher = hashlib.sha256()
    with system.open_input_stream(path, compression=None) as stream:
        while block := stream.read(1 << 22):
            hasher.update(block)
    return hasher.hexdigest()[:24]


@patient
def read(place: str) -> bytes:
    system, path = locate(place)
    with system.open_input_file(path) as stream:
        return stream.read()


@patient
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
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)


def read_json(place: str) -> Any:
    return json.loads(read(place))


def write_json(place: str, value: Any) -> None:
    write(place, json.dumps(value, indent=1).encode())


@patient
def delete(place: str) -> None:
    system, path = locate(place)
    with suppress(FileNotFoundError):
        system.delete_dir(path) if is_folder(place) else system.delete_file(path)


def delete_drafts(folder: str) -> None:
    """Delete what killed writers left half done."""
    for draft in () if is_remote(folder) else Path(folder).rglob(".*.part"):
        draft.unlink(missing_ok=True)


@patient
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
    with tempfile.NamedTemporaryFile(prefix="thinslice-") as copy:
        _download(place, copy.name)
        yield copy.name
