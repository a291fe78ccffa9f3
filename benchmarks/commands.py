"""Every command, the Python API and the served model, on a small and a large corpus of generated sound.

The recipes are tiny, so these are the times of all that surrounds a model's own work.
"""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import wave
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas
from runs import command

import thinslice
from thinslice.corpus.export import write_table
from thinslice.demo.media import voice

SIZES = 50, 10_000
RATERS, SECONDS, MOST_IN_A_REQUEST = 10, 2, 200
GRAM = "--config", "paper-gram", "--set", "network=C(16)+G+B+D", "--set", "epochs=1"
SWEEP = "--config", "gram", *(f"--set={value}" for value in ("trials=2", "epochs=1", "filters=16", "convolutions=2"))
ENCODER = [f"--set={value}" for value in ("width=32", "audio.layers=1", "epochs=1", "batch_size=64")]


def write_corpus(folder, clips):
    """Recordings, and the BFI-10 answers of each of their raters."""
    random = np.random.default_rng(0)
    voices = [20_000 * voice(random, SECONDS) for _ in range(20)]
    for number in range(clips):
        with wave.open(f"{folder}/{number}.wav", "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((voices[number % 20] + random.normal(0, 30, len(voices[0]))).astype(np.int16))
    rows = [
        {"file": f"{number}.wav", "person": f"p{number // 2}", "rater": rater}
        | {f"Q{item}": answer for item, answer in enumerate(random.integers(1, 6, 10).tolist(), 1)}
        for number in range(clips)
        for rater in range(RATERS)
    ]
    write_table(f"{folder}/answers.csv", pandas.DataFrame(rows))


@contextmanager
def served(model, registry):
    """Yields a call that scores recordings over HTTP."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def score(paths):
        records = [{"recording": base64.b64encode(path.read_bytes()).decode()} for path in paths]
        body, kind = json.dumps({"dataframe_records": records}).encode(), {"Content-Type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, kind)
        ) as reply:
            assert len(json.load(reply)["predictions"]) == len(paths)

    arguments = "models", "serve", "-m", f"models:/{model}", "--env-manager", "local", "-p", str(port)
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *arguments],
        env=os.environ | {"MLFLOW_TRACKING_URI": registry, "MLFLOW_DISABLE_TELEMETRY": "true", "PATH": programs},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.5)
        yield score
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def timed(title, call):
    started = time.perf_counter()
    result = call()
    print(f"  {title:<44}{time.perf_counter() - started:8.2f} s", flush=True)
    return result


def on_a_corpus(folder):
    table, home = f"{folder}/labels.csv", ("--home", f"{folder}/home")

    def run(name, *arguments, title=""):
        return timed(title or name, partial(command, name, *arguments, *home))

    run("score", f"{folder}/answers.csv", "--questionnaire", "bfi10", "--out", table)
    run("check", table)
    for title in ("preprocess", "preprocess, again"):
        run("preprocess", table, *GRAM, title=title)
    for title in ("train", "train, again"):
        trained = run("train", table, *GRAM, title=title)
    model = trained["model"]
    run("tune", table, *SWEEP, "--name", "swept")
    run("pretrain", table, *ENCODER)
    run("evaluate", table, "--model", model)
    run("predict", f"{folder}/0.wav", "--model", model, title="predict, one file")
    run("predict", folder, "--model", model, title="predict, all files")
    run("predict", f"{folder}/0.wav", "--model", model, "--window", "1", title="predict --window, one file")
    run("predict", f"{folder}/0.wav", "--model", model, "--each-person", title="predict --each-person, one file")
    run("explain", f"{folder}/0.wav", "--model", model)
    run("evaluate", table, "--model", model, "--slices", "1.5", title="evaluate --slices")
    run("compare", model, "swept")
    run("export", table, *GRAM, "--out", f"{folder}/cues.csv")
    run("models")
    paths = sorted(Path(folder).glob("*.wav"))[:MOST_IN_A_REQUEST]
    with served(model, trained["registry"]) as over_http:
        for name, score in {"Python": thinslice.load(model, home=home[1]).predict, "served": over_http}.items():
            score(paths[:1])
            timed(f"{name}, loaded: one file", partial(score, paths[1:2]))
            timed(f"{name}, loaded: {len(paths)} files", partial(score, paths))
    run("forget", "p1", "--yes")


def commands(options):
    print("\ncommands")
    timed("--help", partial(subprocess.run, [sys.executable, "-m", "thinslice", "--help"], capture_output=True))
    for clips in SIZES:
        print(f"\ncommands: {clips:,} clips of {SECONDS} s, with {RATERS} raters each")
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(folder, clips)
            on_a_corpus(folder)
