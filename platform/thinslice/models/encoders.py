"""The joint model's audio, visual and text encoders: a front end for the modality, then transformer blocks."""

import re
import zlib

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import hub
from thinslice.models.batch import Packed, Padded, moved
from thinslice.models.image_encoder import ImageEncoder
from thinslice.models.layers import Convolution, Standardise
from thinslice.models.specs import BlockSpec, InputSpec
from thinslice.models.transformer import Transformer, with_positions

BANDS = 80
FACE_PIXELS, SAMPLED_FACES = 128, 128
FACES_AT_ONCE = 32  # on a CPU, so that a layer's output stays in the cache
VOCABULARY = 8192
MASK_TOKEN = 0
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+|\S")


class LogMelFront(nn.Module):
    """Two convolutions, each followed by max pooling with a stride of 2."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.standardise = Standardise(BANDS)
        self.first, self.second = Convolution(BANDS, width), Convolution(width, width)

    def forward(self, bands: Packed) -> Packed:  # (T, 80) to (T / 4, width)
        if isinstance(bands, Padded):
            whole = bands.mask[:, 3::4]
            mask = whole[..., None].expand(-1, -1, 4).flatten(1)
            return Padded(self._convolve(self.standardise(bands.padded()), mask).flatten(0, 1), whole)
        # Four empty steps keep the clips apart, so that all go through as one sequence, without padding.
        kept = [length // 4 for length in bands.lengths]
        clips = self.standardise(bands.values).split(bands.lengths)
        x = torch.cat([F.pad(clip[: 4 * steps], (0, 0, 0, 4)) for clip, steps in zip(clips, kept, strict=True)])
        real = torch.cat([torch.arange(4 * steps + 4) < 4 * steps for steps in kept])
        x = self._convolve(x[None], moved(real, x.device)[None])[0]
        return Packed(x.index_select(0, moved(real[::4].nonzero()[:, 0], x.device)), kept)

    def _convolve(self, x: Tensor, mask: Tensor) -> Tensor:
        for convolution in (self.first, self.second):
            x, mask = _pool(F.silu(convolution(x * mask[..., None].to(x.dtype)))), mask[:, ::2]
        return x


def _pool(x: Tensor) -> Tensor:  # (B, T, width) to (B, T / 2, width)
    return F.max_pool2d(x[:, :, None].permute(0, 3, 1, 2), (2, 1)).permute(0, 2, 3, 1)[:, :, 0]


class WordFront(nn.Embedding):
    """Words are hashed, so that any language fits and the model holds no list of what was said."""

    def __init__(self, width: int) -> None:
        super().__init__(VOCABULARY, width)

    def tokenize(self, text: str) -> list[int]:
        return [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in WORD.findall(text.casefold())]

    def forward(self, tokens: Packed) -> Packed:  # type: ignore[override]
        return tokens.with_values(super().forward(tokens.values))


class FaceFront(nn.Module):
    def __init__(self, encoder: ImageEncoder, width: int) -> None:
        super().__init__()
        self.encoder, self.standardise = encoder, Standardise(encoder.width)
        self.project = nn.Linear(encoder.width, width)

    def states(self, pictures: Tensor) -> Tensor:
        if not self.encoder.is_timm:
            return self.encoder(pictures)[-1][:, 1]
        # Convolutions are set up anew for each size of batch, so sizes are kept few.
        filled = F.pad(pictures, (0, 0, 0, 0, 0, 0, 0, -len(pictures) % (64 if pictures.is_cuda else 4)))
        parts = [filled] if pictures.is_cuda else filled.split(FACES_AT_ONCE)
        with torch.autocast("cpu", enabled=False):  # a CPU runs depthwise convolutions three times faster in fp32
            return torch.cat([self.encoder(part)[-1][:, 1] for part in parts])[: len(pictures)]

    def forward(self, faces: Packed) -> Packed:  # (T, 128, 128, 3) to (T, width)
        return faces.with_values(self.project(self.standardise(self.states(faces.values))))


class HubAudioFront(nn.Module):
    def __init__(self, encoder: hub.WhisperEncoder | hub.Wav2VecEncoder, width: int) -> None:
        super().__init__()
        self.encoder, self.project = encoder, nn.Linear(encoder.width, width)

    def forward(self, samples: Packed) -> Packed:  # (samples, 1) to (about 10 a second, width)
        waves = (samples.values[:, 0] / 32768).split(samples.lengths)
        windows = [hub.looped(wave, hub.WINDOW) if len(wave) else wave.view(0, hub.WINDOW) for wave in waves]
        states = self.encoder(torch.cat(windows))[-1].unflatten(1, (-1, 10)).mean(2)
        steps = self.project(F.layer_norm(states, states.shape[-1:]))
        return Packed(steps.flatten(0, 1), [len(own) * steps.shape[1] for own in windows])


class HubTextFront(nn.Module):
    def __init__(self, encoder: hub.TextEncoder, width: int) -> None:
        super().__init__()
        self.encoder, self.project = encoder, nn.Linear(encoder.model.config.hidden_size, width)
        self.tokenize = encoder.tokenize

    def forward(self, tokens: Packed) -> Packed:
        chunks = [
            chunk for clip in tokens.values.split(tokens.lengths) if len(clip) for chunk in clip.split(hub.TEXT_CHUNK)
        ]
        return tokens.with_values(self.project(torch.cat([self.encoder(chunk[None])[-1][0] for chunk in chunks])))


class FrozenFront(nn.Module):
    """Reads the states that a frozen encoder left in the shards."""

    def __init__(self, states: int, width: int) -> None:
        super().__init__()
        self.standardise, self.project = Standardise(states), nn.Linear(states, width)

    def forward(self, states: Packed) -> Packed:
        return states.with_values(self.project(self.standardise(states.values)))


class Encoder(nn.Module):
    def __init__(self, spec: InputSpec, block: BlockSpec) -> None:
        super().__init__()
        self.front, self.transformer = _front(spec, block.width), Transformer(block, spec.layers)

    def pretrained(self) -> list[nn.Module]:
        return [self.front.encoder] if isinstance(self.front, FaceFront | HubAudioFront | HubTextFront) else []

    def prepare(self, sample: Packed | None) -> None:
        if sample and isinstance(self.front, LogMelFront | FrozenFront):
            self.front.standardise.fit(sample.values)
        elif sample and isinstance(self.front, FaceFront):
            with torch.no_grad():
                pictures = sample.values[:: 1 + len(sample.values) // SAMPLED_FACES]
                # The states will drift, so none is magnified.
                self.front.standardise.fit(self.front.eval().states(pictures), floor=1.0)

    def forward(self, stream: Packed) -> Packed:
        x = self.front(stream)
        # Frozen states get no positions, so that a recording's length says nothing.
        return self.transformer(x if isinstance(self.front, FrozenFront) else with_positions(x))


def _front(spec: InputSpec, width: int) -> nn.Module:
    if spec.width:
        return FrozenFront(spec.width, width)
    if spec.encoder is None:
        return LogMelFront(width) if spec.modality == "audio" else WordFront(width)
    if spec.modality == "audio":
        return HubAudioFront(hub.audio_encoder(hub.pretrained(spec.encoder)), width)
    if spec.modality == "face":
        return FaceFront(ImageEncoder(spec.encoder, FACE_PIXELS, torch.float32), width)
    return HubTextFront(hub.TextEncoder(spec.encoder, hub.pretrained(spec.encoder)), width)
