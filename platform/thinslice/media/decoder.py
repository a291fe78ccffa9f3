"""Decode in a child process, so that a file that crashes or hangs the decoder costs that clip only."""

import dataclasses
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path

from thinslice.errors import Failure, Transient, Unreadable
from thinslice.media.recording import Recording, Request, Sound

STALL_SECONDS = 60  # without a packet
MAX_MEMORY = 6 << 30
# glibc would hand each freed picture back to the kernel, to be faulted in again.
SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_TOP_PAD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


class Decoder:
    """Keeps one child, which ends when this process does."""

    def __init__(self, stall_seconds: int = STALL_SECONDS) -> None:
        self.stall_seconds = stall_seconds
        self.lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self.channel, theirs = socket.socketpair()
        environment = {**os.environ, **SETTINGS, "PYTHONPATH": str(Path(__file__).parents[2])}
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self.stall_seconds)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
        self.replies = self.channel.makefile("rb")
        self.ready = False
        self.stop = weakref.finalize(self, _stop, self.child, self.channel, self.replies)

    def __call__(self, request: Request) -> Recording:
        with self.lock:
            # Retry once after a crash or a stall, since the machine can cause either.
            for _ in range(2):
                try:
                    return self._ask(request)
                except (EOFError, ConnectionError, pickle.UnpicklingError):
                    status, started = self.child.wait(), self.ready
                    self.stop()
                    self._start()
            if not started:
                raise Failure(f"The decoder does not start. Try: {sys.executable} -c 'import av, cv2'")
            stalled = status == -signal.SIGALRM
            raise Transient(
                f"the decoder hung on it for {self.stall_seconds} s" if stalled else "it crashed the decoder"
            )

    def _ask(self, request: Request) -> Recording:
        self.ready = self.ready or pickle.load(self.replies)
        samples = tempfile.TemporaryFile()  # noqa: SIM115  (it has no name, so no kill can leave a voice behind)
        socket.send_fds(self.channel, [b"."], [samples.fileno()])
        self.channel.sendall(pickle.dumps(request))
        reply = pickle.load(self.replies)
        if isinstance(reply, Exception):
            samples.close()
            raise reply
        return dataclasses.replace(
            reply, sound=Sound(samples, reply.cuts) if request.sound and not reply.audio.problem else None
        )


def _stop(child: subprocess.Popen[bytes], *handles: object) -> None:
    child.kill()
    child.wait()
    for handle in handles:
        handle.close()  # type: ignore[attr-defined]


def _serve(stall_seconds: int) -> None:
    import cv2

    from thinslice.media.decode import decode

    cv2.setNumThreads(1)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    channel, parent = socket.socket(fileno=0), os.getppid()
    requests = channel.makefile("rb")
    channel.sendall(pickle.dumps(True))

    def heartbeat() -> None:
        signal.alarm(stall_seconds)  # its default action ends the process, even inside FFmpeg
        if os.getppid() != parent:
            os._exit(1)

    while descriptors := socket.recv_fds(channel, 1, 1)[1]:
        request = pickle.load(requests)
        reply: Recording | Exception
        heartbeat()
        try:
            with open(descriptors[0], "r+b") as samples:
                reply = decode(request, samples, heartbeat)
        except Exception as error:
            machine = type(error).__module__ == "builtins" and isinstance(error, OSError)  # a full or lost disk
            reply = error if machine or isinstance(error, Unreadable) else Transient(f"it cannot be decoded ({error})")
        signal.alarm(0)
        channel.sendall(pickle.dumps(reply))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
