"""Memory for long recordings: generated clips, played in a loop."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import av
import pandas
import psutil

from thinslice.demo.corpus import generate

SECONDS = 4


def looped(source, target, minutes):
    with av.open(source) as clip, av.open(target, "w") as out:
        streams = {stream.index: out.add_stream_from_template(stream) for stream in clip.streams}
        packets = [packet for packet in clip.demux() if packet.size and packet.pts >= 0]
        for turn in range(round(60 * minutes / SECONDS)):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), round(turn * SECONDS / packet.time_base)
                copy.stream, copy.time_base = streams[packet.stream.index], packet.time_base
                copy.pts, copy.dts, copy.is_keyframe = packet.pts + shift, packet.dts + shift, packet.is_keyframe
                out.mux(copy)
    return target


def watched(*arguments):
    """Run a command. Returns its time, and the peak memory of all its processes together."""
    started, peak = time.perf_counter(), 0
    job = psutil.Popen([sys.executable, "-m", "thinslice", *arguments], stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(own.memory_full_info().pss for own in (job, *job.children(recursive=True))))
        time.sleep(0.5)
    assert job.returncode == 0
    return f"{time.perf_counter() - started:.0f} s, {peak / 1e9:.2f} GB"


def length(options):
    with tempfile.TemporaryDirectory() as folder:
        short = generate(folder, people=10, clips=1, seconds=SECONDS)
        rows, home = pandas.read_csv(short), ("--home", f"{folder}/home")

        def table(count, minutes):
            some = rows[:count].copy()
            some["file"] = [looped(f"{folder}/{name}", f"{folder}/{name}-{minutes}.mp4", minutes) for name in some.file]
            some["transcript"] = [" ".join([text] * round(60 * minutes / SECONDS)) for text in some.transcript]
            some.to_csv(path := f"{folder}/{minutes}.csv", index=False)
            return path

        print("\nlength: time, and the peak memory of all processes")
        faces = "--set", f"face_model={options.face_model or 'auto'}"
        print(f"  train, 10 videos of 20 min: {watched('train', table(10, 20), *faces, '--name', 'joint', *home)}")
        watched("train", short, "--config", "paper-gram", "--set", "epochs=1", "--name", "paper-gram", *home)
        for minutes in (2, 60):
            path = table(1, minutes)
            for model in ("joint", "paper-gram"):
                print(f"  predict, {model}, {minutes} min: {watched('predict', path, '--model', model, *home)}")
