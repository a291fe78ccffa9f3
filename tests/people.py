"""Generated conversations and calls."""

import tempfile

import cv2
import numpy as np
from support import speech, write_media

from thinslice.demo.media import Looks, portrait
from thinslice.features.audio import Waveform
from thinslice.features.extractor import FaceDetector, PersonFinder
from thinslice.features.face import Faces
from thinslice.models.sources import pin

RATE, FPS, GAP = 16_000, 20, 0.5
ANNA, BEN = {"pitch": 235, "tract": 1.15, "pace": 4.3}, {"pitch": 100, "tract": 0.9, "pace": 3.1}
FINDER = PersonFinder(segmenter=pin("onnx-community/pyannote-segmentation-3.0", "voices"))
HEARD, SEEN = Waveform(person=FINDER), Faces(person=FINDER, detector=FaceDetector())
# They have the same skin and hair.
ANNAS_ROOM, BENS_ROOM = Looks(wall=(200, 170, 120), shirt=(200, 40, 40)), Looks(wall=(90, 120, 190))


def tone(seconds):
    return np.random.default_rng(1).normal(0, 3e-4, round(seconds * RATE))


def wav(folder, sound):
    path = tempfile.mkstemp(".wav", dir=folder)[1]
    return write_media(path, sounds=[sound], audio="pcm_s16le", layout="stereo" if sound.ndim == 2 else "mono")


def interview(turns):
    """Anna's sound and Ben's, from turns of (voice, seconds) with a gap after each."""
    parts = []
    for number, (voice, seconds) in enumerate(turns):
        own = speech(seconds, number, **voice)
        parts += [np.outer([voice is ANNA, voice is BEN], own), [tone(GAP)] * 2]
    return np.concatenate(parts, axis=1)


def talking(looks, sound, size=(256, 192)):
    """Pictures of a face that sways, and whose jaw drops with the loudness of a sound."""
    loudness = sound[: len(sound) // (RATE // FPS) * (RATE // FPS)].reshape(-1, RATE // FPS).std(1)
    still, (width, height), pictures = portrait(looks, *size), size, []
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    jaw = np.exp(-(((y - 0.58 * height) / (0.07 * height)) ** 2) - ((x - width / 2) / (0.15 * height)) ** 2)
    for frame, opening in enumerate(loudness / 0.1):
        sway = np.float32(3 * np.sin(frame / 4))
        pictures.append(
            cv2.remap(still, x + sway, y - np.float32(3 * opening) * jaw, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        )
    return pictures


def video(path, pictures, sound=None):
    return write_media(path, pictures, [] if sound is None else [sound], fps=FPS, video_options={"preset": "ultrafast"})


def whose(row):
    """By the wall behind each crop."""
    corners = (
        cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)[-12:-4, :4].mean((0, 1))
        for image in row.images
    )
    return {"anna" if red > blue else "ben" for red, _, blue in corners}
