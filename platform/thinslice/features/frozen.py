"""Run frozen hub encoders over a clip. Each gives a few steps for the transformer, and a summary for the ridge path.

A batch is the windows or pictures of one clip, never of two, so a clip's features depend on it alone.
"""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from thinslice.features.faces import VIEWS
from thinslice.features.recording import Sound, evenly
from thinslice.features.speech import Transcriber
from thinslice.models import hub
from thinslice.models.hardware import any_length_attention, best_device, has_fast_bf16
from thinslice.models.sources import Source

MAX_STEPS = 128  # a longer clip's steps are pooled more coarsely
FEWEST_PICTURES, MOST_PICTURES = 15, 255  # between these, one a second
TEXT_SECONDS = 15  # a transcript is read in passages of this much speech
FASTEST_SPEECH = 12  # tokens a second; a transcript that is denser covers more than its clip
TOKENS_A_STEP = 16

States = tuple[np.ndarray, np.ndarray]


def _dtype() -> torch.dtype:
    return torch.bfloat16 if has_fast_bf16(best_device()) else torch.float32


def _batch_size(on_cpu: int) -> int:
    return 64 if best_device().type == "cuda" else on_cpu


@cache
def _audio_model(source: Source) -> Any:
    """One copy of Whisper serves both as encoder and as transcriber."""
    return hub.pretrained(source, _dtype()).to(best_device())


@cache
def _audio_encoder(source: Source) -> torch.nn.Module:
    return hub.audio_encoder(_audio_model(source)).to(best_device()).eval()


@cache
def _transcriber(source: Source) -> Transcriber:
    return Transcriber(_audio_model(source), source)


@cache
def _image_encoder(source: Source, pixels: int) -> torch.nn.Module:
    return hub.ImageEncoder(source, pixels, _dtype()).to(best_device()).eval()


@cache
def _text_encoder(source: Source) -> hub.TextEncoder:
    return hub.TextEncoder(source, _dtype()).to(best_device()).eval()


@torch.inference_mode()
@any_length_attention()
def transcribe(source: Source, sound: Sound, language: str) -> tuple[str, str]:
    return _transcriber(source)(sound, language)


@torch.inference_mode()
@any_length_attention()
def audio_states(source: Source, sound: Sound) -> States:
    """A step for each half of a window; the mean of every layer, and the spread of every other one."""
    starts, size = hub.window_starts(sound.samples, hub.WINDOW), _batch_size(4)
    steps, sums, squares = [], torch.zeros(()), torch.zeros(())
    for first in range(0, len(starts), size):
        waves = torch.from_numpy(np.stack([sound.looped(start, hub.WINDOW) for start in starts[first : first + size]]))
        halves, powers = [], []
        for layer in _audio_encoder(source)(waves.to(best_device())):
            states = layer.float().unflatten(1, (2, -1)).flatten(0, 1)  # (halves, 125, width)
            halves.append(states.mean(1))
            powers.append(states.square().mean(1))
        means = torch.stack(halves, dim=1)  # (halves, layers, width)
        sums, squares = sums + means.double().sum(0), squares + torch.stack(powers, dim=1).double().sum(0)
        steps.append(_across_layers(means))
    count = 2 * len(starts)
    mean = sums / count
    spread = (squares / count - mean.square()).clamp(min=0).sqrt()
    return _stored(torch.cat(steps), [mean, spread[::2]])


@torch.inference_mode()
@any_length_attention()
def face_states(source: Source, crops: dict[str, list[bytes]], seconds: float) -> States:
    """A step for each picture, from the head and the upper body; the layers, averaged over the pictures."""
    most = min(MOST_PICTURES, max(FEWEST_PICTURES, round(seconds) | 1))
    steps, summaries = [], []
    for view, jpegs in crops.items():
        pictures = np.stack(
            [cv2.imdecode(np.frombuffer(one, np.uint8), cv2.IMREAD_COLOR_RGB) for one in evenly(jpegs, most)]
        )
        encoder, states = _image_encoder(source, VIEWS[view].pixels), []
        for batch in torch.from_numpy(pictures).split(_batch_size(8)):
            states.append(torch.stack(encoder(batch.to(best_device())), dim=1).float())  # (B, layers, 3, width)
        steps.append(_across_layers(torch.cat(states)[:, :, :2].flatten(1, 2)))
        summaries.append(torch.cat(states).mean(0))
    return _stored(torch.cat(steps, dim=1), summaries)


@torch.inference_mode()
@any_length_attention()
def text_states(source: Source, text: str, seconds: float) -> States:
    """A step for every few tokens; four of the layers, averaged over the tokens.

    A passage's states tell its length, and so how fast its speaker talks, which raters do notice. Passages therefore
    span a fixed time, going round the text as round a loop: a longer recording must not seem like faster speech.
    """
    encoder = _text_encoder(source)
    tokens = torch.tensor(encoder.tokenize(text))
    timed = len(tokens) < FASTEST_SPEECH * seconds
    length = min(hub.TEXT_CHUNK, max(1, round(len(tokens) * TEXT_SECONDS / seconds)) if timed else len(tokens))
    passages = hub.looped(tokens, length).to(best_device())
    steps, total = [], torch.zeros(())
    for batch in passages.split(_batch_size(4)):
        layers = encoder(batch)
        states = torch.stack(layers[:: -math.ceil(len(layers) / 4)], dim=2).flatten(0, 1).float()  # (tokens, 4, width)
        total = total + states.sum(0)
        steps.append(_across_layers(torch.stack([some.mean(0) for some in states.split(TOKENS_A_STEP)])))
    return _stored(torch.cat(steps), [total / passages.numel()])


def _across_layers(states: Tensor) -> Tensor:  # (steps, layers, width) to (steps, width)
    return F.layer_norm(states, states.shape[-1:]).mean(1)


def _stored(steps: Tensor, summaries: list[Tensor]) -> States:
    if len(steps) > MAX_STEPS:
        steps = F.adaptive_avg_pool1d(steps.T, MAX_STEPS).T
    summary = torch.cat([part.flatten() for part in summaries])
    return steps.half().cpu().numpy(), summary.float().cpu().numpy()
