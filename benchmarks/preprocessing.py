"""`preprocess` for paper-joint, with transcripts given, against a process pool and against decoding alone."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import pandas
from timing import processes, race

from thinslice.corpus.export import write_table


def distinct_copies(sources, folder, count):
    """The same streams under another title, so that no two files have one hash."""
    paths = [f"{folder}/{number}.mp4" for number in range(count)]
    for number, path in enumerate(paths):
        with av.open(str(sources[number % len(sources)])) as source, av.open(path, "w") as copy:
            copy.metadata["title"] = str(number)
            streams = {stream.index: copy.add_stream_from_template(stream) for stream in source.streams}
            for packet in (packet for packet in source.demux() if packet.dts is not None):
                packet.stream = streams[packet.stream.index]
                copy.mux(packet)
    return paths


def plain_sound(path):
    import torch
    import torchaudio

    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    wave = torch.from_numpy(np.concatenate([frame.to_ndarray() for frame in frames], axis=1)).mean(0)
    return torchaudio.functional.resample(wave, frames[0].sample_rate, 16_000)


def plain_faces(path, face_model):
    """Each picture at 3 fps that has a face, with the largest face's box."""
    video, number = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), 0
    size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
    detector, step = cv2.FaceDetectorYN.create(face_model, "", size, 0.7), round(video.get(cv2.CAP_PROP_FPS) / 3)
    while video.grab():
        if number % step == 0:
            picture = video.retrieve()[1]
            if (found := detector.detect(picture)[1]) is not None:
                yield picture, found[found[:, 2].argmax(), :4].clip(0).astype(int)
        number += 1


def plain_features(face_model, folder, path):
    import torch
    import torchaudio

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    faces = [
        cv2.resize(picture[y : y + h, x : x + w], (128, 128)) for picture, (x, y, w, h) in plain_faces(path, face_model)
    ]
    bands = torchaudio.transforms.MelSpectrogram(16_000, 512, 400, 160, n_mels=80)(plain_sound(path)).add(1e-6).log()
    np.savez(f"{folder}/{Path(path).stem}", faces=faces, bands=bands.numpy())
    return len(faces)


def decode_only(path):
    """Skips what thinslice skips: a frame that no other frame needs, unless it opens a third of a second."""
    with av.open(path) as container:
        video, frames = container.streams.video[0], 0
        codec, thirds = video.codec_context, 3 * float(video.time_base)
        codec.thread_count, codec.options = 1, {"skip_loop_filter": "all"}
        for packet in container.demux(video, *container.streams.audio):
            if packet.stream is video and packet.pts is not None:
                wanted = int(packet.pts * thirds) > int((packet.pts - packet.duration) * thirds)
                codec.skip_frame = "DEFAULT" if wanted else "NONREF"
            frames += len(packet.decode())
        return frames


def in_a_pool(call, paths):
    with processes(len(os.sched_getaffinity(0))) as pool:
        return sum(pool.map(call, paths))


def thinslice(table, face_model, folder, cores=None):
    home = tempfile.mkdtemp(dir=folder)
    command = [sys.executable, "-m", "thinslice", "preprocess", table, "--config", "paper-joint", "--home", home]
    pinned = ["taskset", "-c", cores] if cores else []
    subprocess.run([*pinned, *command, "--set", f"face_model={face_model}"], check=True, capture_output=True)
    return home


def faces_in(home):
    import pyarrow.parquet as pq

    return sum(map(len, pq.read_table(next(Path(home).glob("features/faces-*")))["images"].to_pylist()))


def preprocess(options):
    with tempfile.TemporaryDirectory() as folder:
        paths = distinct_copies(options.videos, folder, options.files)
        write_table(table := f"{folder}/clips.csv", pandas.DataFrame({"file": paths, "transcript": "Some words."}))
        rivals = {
            "process pool": partial(in_a_pool, partial(plain_features, options.face_model, folder), paths),
            "thinslice": partial(thinslice, table, options.face_model, folder),
            "the same on one core": partial(
                thinslice, table, options.face_model, folder, str(min(os.sched_getaffinity(0)))
            ),
            "decoding alone": partial(in_a_pool, decode_only, paths),
        }
        answers = race(f"preprocess: {len(paths)} videos, start-up included", rivals, options.rounds, warm_up=False)
        print(f"  face crops: {answers['process pool']} by the pool, {faces_in(answers['thinslice'])} by thinslice")
