"""S3 through boto3, which reads endpoints, profiles and credentials as AWS's own tools do.

Every request is a GET, a PUT, a listing or a deletion. A HEAD's refusal has no body, and so gives no cause.
"""

import io
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import IO, Any

from thinslice.errors import Failure
from thinslice.progress import say

Stamp = tuple[int, str]  # a size, and a mark that changes with the content

RETRY_SECONDS, SILENT_SECONDS, LONGEST_PAUSE = 180, 10, 5.0
TAIL_BYTES = 1 << 18  # enough for a shard's footer
TRY_AGAIN = ("PreconditionFailed", "RequestTimeout", "BadDigest", "OperationAborted", "429")
FORBIDDEN = ("AccessDenied", "InvalidObjectState", "403")  # the second is an object in Glacier


class Interrupted(Exception):
    """S3 is away or busy, or an object was replaced between two reads of it."""


def retry[**P, T](call: Callable[P, T]) -> Callable[P, T]:
    """Repeat a `call` while it is `Interrupted`, with exponential backoff."""

    @wraps(call)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        started, pause, said = time.monotonic(), 0.1, False
        while True:
            try:
                return call(*args, **kwargs)
            except Interrupted as error:
                if not said and (said := time.monotonic() - started > SILENT_SECONDS):
                    say(f"Waiting for S3, {RETRY_SECONDS} s at most: {error}")
                if time.monotonic() - started > RETRY_SECONDS:
                    raise Failure(f"S3 has not answered for {RETRY_SECONDS} s: {error}") from error
                time.sleep(random.SystemRandom().uniform(0, pause := min(2 * pause, LONGEST_PAUSE)))

    return retrying


@cache
def _client() -> Any:
    import boto3
    import botocore
    from botocore.config import Config

    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    config = Config(
        connect_timeout=10,
        max_pool_connections=32,
        retries={"mode": "standard", "total_max_attempts": 1},  # `retry` also covers a body that breaks off
        request_checksum_calculation="when_required",  # many servers other than AWS's refuse the newer checksums
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,  # for a public bucket
    )
    try:
        return session.client("s3", config=config)
    except ValueError as error:
        raise Failure(f"S3 cannot be used: {error}. An endpoint starts with https:// or http://.") from None


@contextmanager
def _asking(place: str) -> Iterator[tuple[Any, str, str]]:
    """Yield the client, the bucket and the key, and turn boto3's errors into those of a disk where there is one."""
    import botocore
    from botocore import exceptions

    bucket, _, key = place.removeprefix("s3://").partition("/")
    try:
        yield _client(), bucket, key
    except exceptions.ClientError as error:
        code, message = (error.response.get("Error", {}).get(name, "") for name in ("Code", "Message"))
        cause = f"{place}: {code}: {message}"
        if code in TRY_AGAIN or error.response["ResponseMetadata"]["HTTPStatusCode"] in (429, 500, 502, 503, 504):
            raise Interrupted(cause) from None
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError(cause) from None
        if code == "InvalidRange":
            raise EOFError(cause) from None
        if code in FORBIDDEN:
            anonymous = _client().meta.config.signature_version is botocore.UNSIGNED
            raise PermissionError(cause + " No AWS credentials were found." * anonymous) from None
        remedy = "Renew or correct the AWS credentials, and run the command again."
        of_credentials = any(word in code for word in ("Token", "AccessKey", "Signature"))
        raise Failure(f"S3 refused {cause} {remedy * of_credentials}".strip()) from None
    except exceptions.SSLError as error:
        raise (Interrupted if "EOF" in str(error) else Failure)(str(error)) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise Interrupted(str(error)) from None
    except exceptions.BotoCoreError as error:
        raise Failure(f"S3 cannot be used for {place}: {error}") from None


def endpoint() -> str | None:
    """The server's address, unless it is AWS's own."""
    with _asking("s3://") as (client, _, _):
        return None if client.meta.endpoint_url.endswith(".amazonaws.com") else str(client.meta.endpoint_url)


@contextmanager
def stream(place: str) -> Iterator[IO[bytes]]:
    """One version of an object, from its start to its end, in one request."""
    with _asking(place) as (client, bucket, key):
        body = client.get_object(Bucket=bucket, Key=key)["Body"]
        try:
            yield body
        finally:
            body.close()


class Object(io.RawIOBase):
    """One version of an object, for random access. The first request brings its last `tail` bytes."""

    def __init__(self, place: str, tail: int = TAIL_BYTES) -> None:
        self.place, self.position, self.size, self.etag, self.tail = place, 0, 0, "", b""
        with suppress(EOFError), _asking(place) as (client, bucket, key):  # an empty object has no range
            reply = client.get_object(Bucket=bucket, Key=key, Range=f"bytes=-{tail}")
            self.etag, self.tail = reply.get("ETag", ""), reply["Body"].read()
            self.size = int(reply.get("ContentRange", "").partition("/")[2] or len(self.tail))

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        first, stop = self.position, self.size if size < 0 else min(self.size, self.position + size)
        self.position, tail_from = max(first, stop), self.size - len(self.tail)
        if first >= min(stop, tail_from):
            return self.tail[first - tail_from : stop - tail_from]
        try:
            with _asking(self.place) as (client, bucket, key):
                reply = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={first}-{stop - 1}", IfMatch=self.etag)
                return bytes(reply["Body"].read())
        except EOFError as error:  # it has become shorter
            raise Interrupted(str(error)) from None


@retry
def stamp(place: str) -> Stamp:
    found = Object(place, tail=1)
    return found.size, found.etag


def is_object(place: str) -> bool:
    """One that may not be read is there, as on a disk."""
    try:
        return "/" in place.removeprefix("s3://") and bool(stamp(place))
    except FileNotFoundError:
        return False
    except PermissionError:
        return True


@retry
def _page(folder: str, **options: Any) -> dict[str, Any]:
    with suppress(FileNotFoundError), _asking(folder) as (client, bucket, key):
        return dict(client.list_objects_v2(Bucket=bucket, Prefix=key and f"{key.rstrip('/')}/", **options))
    return {}


def is_folder(place: str) -> bool:
    try:
        page = _page(place, MaxKeys=1)
    except PermissionError:  # a user may be allowed to read an object and not to list
        return False
    return "Contents" in page or (bool(page) and "/" not in place.removeprefix("s3://"))


def names_in(folder: str, deep: bool) -> Iterator[str]:
    """From the `folder` on; those of folders end in a slash. With `deep`, only a folder's own marker gives its name."""
    options: dict[str, str] = {} if deep else {"Delimiter": "/"}
    start = len(f"{folder.rstrip('/')}/".split("/", 3)[3])
    while True:
        page = _page(folder, **options)
        yield from (own["Key"][start:] for own in page.get("Contents", ()) if own["Key"][start:])
        yield from (own["Prefix"][start:] for own in page.get("CommonPrefixes", ()))
        if not page.get("IsTruncated"):
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def listed_stamps(places: Sequence[str]) -> dict[str, Stamp]:
    """Those of the `places` that listings show: a thousand a request, and none for what lies between them."""
    found: dict[str, Stamp] = {}
    for bucket in {place.split("/")[2] for place in places}:
        root = f"s3://{bucket}/"
        keys = sorted(place.removeprefix(root) for place in places if place.startswith(root))
        folder = root + os.path.commonprefix(keys).rpartition("/")[0]
        with suppress(PermissionError):
            while len(keys) > 1:
                page = _page(folder, StartAfter=keys[0][:-1])
                found |= {root + own["Key"]: (own["Size"], own["ETag"]) for own in page.get("Contents", ())}
                keys = [key for key in keys[1:] if page.get("IsTruncated") and key > page["Contents"][-1]["Key"]]
    return found


@retry
def write(place: str, content: bytes | memoryview) -> None:
    with _asking(place) as (client, bucket, key):
        client.put_object(Bucket=bucket, Key=key, Body=bytes(content))


@retry
def delete(place: str) -> None:
    """Delete an object, or all that lies in a folder."""
    inside = sorted((f"{place}/{name}" for name in names_in(place, deep=True)), reverse=True)
    for one in (*inside, f"{place}/", place):
        with suppress(FileNotFoundError), _asking(one) as (client, bucket, key):
            client.delete_object(Bucket=bucket, Key=key)
