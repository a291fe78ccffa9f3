"""What several tests share. All media made here is generated."""

import csv
import dataclasses
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import thinslice
from thinslice.cli import main
from thinslice.cluster import executor, session
from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip
from thinslice.corpus.reading import read_corpus
from thinslice.demo.corpus import generate
from thinslice.demo.media import Looks, portrait, voice
from thinslice.features.audio import LogMel
from thinslice.features.decoding import Order
from thinslice.features.extract import decode_all, encode, with_required
from thinslice.features.extractor import FaceDetector, Row, detector_of
from thinslice.features.face import Faces
from thinslice.notes import worded
from thinslice.runs.planning import extractors_for, make_run
from thinslice.runs.protocol import carry_out
from thinslice.store.examples import Examples
from thinslice.store.home import Home

__all__ = ["generate"]

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the real corpora are not in ../shared/data")

CASCADE = {"face_model": "cascade", "speech_model": "openai/whisper-tiny"}
SMALL = CASCADE | {"audio.encoder": "openai/whisper-tiny", "text.encoder": "sentence-transformers/all-MiniLM-L6-v2"}
TINY_JOINT = CASCADE | {"width": 32, "audio.layers": 1, "face.layers": 1, "text.layers": 1, "fusion_layers": 1}
TINY_GRAM = {"network": "C(16)+G+B+D", "dense": 32, "epochs": 8, "learning_rate": 3e-3, "standardise": True}
PLAIN = [LogMel(), Faces(detector=FaceDetector())]
ON_RAY = {"executor": "ray"}


def cli(*arguments):
    """Run a command in this process. Returns its status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return status, out.getvalue(), err.getvalue()


def settings(values):
    return [part for key, value in values.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def spawn(*arguments, env=os.environ, **options):
    """Without Ray's settings, which this process may have picked up, so that the command must make its own."""
    command = [sys.executable, "-m", "thinslice", *map(str, arguments)]
    env = {name: value for name, value in env.items() if name not in session.QUIET | session.EMBEDDED}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def traces(home, marks):
    """The files of a home that hold any of these texts or bytes, or have one in their name."""
    marks = [mark if isinstance(mark, bytes) else mark.encode() for mark in marks]
    paths = (path for path in Path(home).rglob("*") if path.is_file())
    return [path for path in paths if any(map((bytes(path.relative_to(home)) + path.read_bytes()).__contains__, marks))]


def rows_of(corpus):
    """A corpus's rows, with paths that hold from any folder."""
    return [row | {"file": os.path.join(os.path.dirname(corpus), row["file"])} for row in read_csv(corpus)]


def run_of(corpus, home, config, changes, traits=(), scale=None):
    recipe, clips = load_recipe(config, changes), read_corpus(corpus, traits=traits, scale=scale)
    data = executor.prepare(clips, extractors_for(clips, recipe, Home(home)), Home(home), recipe.resources)
    return make_run(data, recipe, Home(home))


def fit_here(run):
    """Carry out a run in this process, in a home of its own."""
    run = dataclasses.replace(run, home=Home(tempfile.mkdtemp()))
    carry_out(run, Examples(run.data.locations, 1e9))
    return run


def train_here(corpus, home, config="joint", changes=None, traits=(), scale=None, **options):
    return thinslice.train(corpus, config=config, set=changes, home=home, traits=traits, scale=scale, **options)


class WordedRow(Row):
    note = property(lambda row: worded(row.notes))
    why = property(lambda row: worded([row.problem]))


def features(path, extractors=PLAIN, **description):
    """Each extractor's row, by its kind."""
    clip = (Clip if "segments" in description else Clip.described)(str(path), **description)
    order = Order(clip, with_required(extractors), detector=detector_of(extractors))
    return {own.kind: WordedRow(**vars(row)) for own, row in encode(order, next(decode_all([order]))).items()}


def speech(seconds=3.0, seed=0, **manner):
    return voice(np.random.default_rng(seed), seconds, **manner)


def stills(seconds=3.0, fps=6, looks=None, size=(256, 192)):
    return [portrait(looks or Looks(), *size)] * round(seconds * fps)


def write_media(
    path, pictures=(), sounds=(), *, fps=6, times=None, video="libx264", pixels="yuv420p", audio="aac", rate=16_000,
    layout="mono", rotation=0, mirrored=False, aspect=None, audio_times=None, options=None, container=None,
    video_options=None,
):  # fmt: skip
    """`sounds` has one array for each track, (samples,) or (channels, samples), at 16 kHz."""
    with open(path, "w+b") as file, av.open(file, "w", format=container, options=options or {}) as out:
        if pictures:
            quiet = {"x265-params": "log-level=none"} if video == "libx265" else {}
            stream = out.add_stream(video, fps, options=quiet | (video_options or {}))
            (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = pictures[0].shape[:2], pixels
            if times is not None:
                stream.cctx.time_base = Fraction(1, 1000)
            if aspect:
                stream.cctx.sample_aspect_ratio = aspect
            if rotation or mirrored:
                stream.set_display_rotation(rotation, hflip=mirrored)
        tracks = [out.add_stream(audio, rate, layout=layout) for _ in sounds]
        packets = []
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(1000 * times[number]), Fraction(1, 1000)
            packets += stream.encode(frame)
        packets += stream.encode() if pictures else []
        for track, sound in zip(tracks, sounds, strict=True):
            frame = av.AudioFrame.from_ndarray(np.atleast_2d(sound).astype(np.float32), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = 16_000, 0, Fraction(1, 16_000)
            for packet in [*track.encode(frame), *track.encode()]:
                if audio_times:
                    packet.pts = packet.dts = round(audio_times(packet.pts * packet.time_base) / packet.time_base)
                packets.append(packet)
        out.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return str(path)
