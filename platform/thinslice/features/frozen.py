"""What the frozen encoders' extractors share. A batch never holds two clips, so no clip affects another."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from thinslice.features.extractor import Course, Row
from thinslice.features.whisper import Transcriber
from thinslice.models import hub, int8, sources, weights
from thinslice.models.bert import FrozenBert, is_bert
from thinslice.models.hardware import any_length_attention, best_device, has_fast_bf16, has_only_int8
from thinslice.models.image_encoder import ImageEncoder
from thinslice.models.sources import Source
from thinslice.models.whisper import WhisperEncoder

GPU_BATCH = 64


def _per_device[T](load: Callable[..., T]) -> Callable[..., T]:
    """Keep what it loads, once for each device that is used."""
    loaded = cache(lambda device, *arguments: load(*arguments))
    return lambda *arguments: loaded(best_device(), *arguments)


def _dtype() -> torch.dtype:
    return torch.bfloat16 if has_fast_bf16(best_device()) else torch.float32


def _whisper(source: Source, part: str, quick: bool) -> Any:
    layers = weights.layers(weights.under(weights.tensors(source), f"model.{part}.", f"{part}."))
    layers.to(best_device(), _dtype())
    if quick and has_only_int8(best_device()):
        int8.quantize(layers)
    return layers


@_per_device
def audio_encoder(source: Source, quick: bool) -> Any:
    if sources.family(source) != "whisper":
        return hub.Wav2VecEncoder(hub.pretrained(source, _dtype())).to(best_device()).eval()
    heads = sources.settings(source)["encoder_attention_heads"]
    return WhisperEncoder(_whisper(source, "encoder", quick), heads).to(best_device())


@_per_device
def transcriber(source: Source, quick: bool) -> Transcriber:
    return Transcriber(audio_encoder(source, quick), _whisper(source, "decoder", quick), source, quick)


@_per_device
def image_encoder(source: Source, pixels: int) -> ImageEncoder:
    """Not in int8, which moves CLIP's states by a fifth of their spread."""
    return ImageEncoder(source, pixels, _dtype()).to(best_device()).eval()


@_per_device
def text_encoder(source: Source) -> hub.TextEncoder:
    model = FrozenBert(source) if is_bert(source) else hub.pretrained(source, _dtype())
    return hub.TextEncoder(source, model).to(best_device(), _dtype()).eval()


def batches(items: Any, on_cpu: int) -> Iterator[Any]:
    size = GPU_BATCH if best_device().type == "cuda" else on_cpu
    return (items[first : first + size] for first in range(0, len(items), size))


@torch.inference_mode()
@any_length_attention()
def run(encoder: Callable[..., Any], inputs: Any, *options: Any) -> Any:
    return encoder(inputs.to(best_device()) if isinstance(inputs, Tensor) else inputs, *options)


def across_layers(states: Tensor) -> Tensor:  # (steps, layers, width) to (steps, width)
    return F.layer_norm(states, states.shape[-1:]).mean(1)


def fill(row: Row, steps: Tensor, times: np.ndarray | None, summaries: list[Tensor], max_steps: int) -> None:
    """Set the row's values, times and summary. More than `max_steps` steps are averaged with their neighbours."""
    if len(steps) > max_steps:
        steps = F.adaptive_avg_pool1d(steps.T, max_steps).T
        if times is not None:
            ends = F.adaptive_max_pool1d(torch.from_numpy(times * [-1, 1]).T, max_steps).T  # earliest and latest
            times = ends.numpy() * [-1, 1]
    row.values, row.times = steps.half().cpu().numpy(), times
    row.summary = torch.cat([part.flatten() for part in summaries]).float().cpu().numpy()


def course(times: np.ndarray, parts: list[Tensor]) -> Course:
    """Of a summary that is the mean of these `parts`, each (moments, ...), over the moments at some `times`."""
    values = torch.cat([part.flatten(1).float() for part in parts], dim=1)
    return Course(times, (values - values.mean(0)).cpu().numpy())
