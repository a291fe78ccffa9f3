"""Hub encoders of sound and text: `encoder(input)` gives the states of its layers, each (batch, positions, width)."""

import math
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import sources
from thinslice.models.sources import Source

RATE = 16_000
WINDOW = 5 * RATE  # that an audio encoder reads when it is fine-tuned
UNIT_STRIDE = 4  # which leaves as many feed-forward units as a layer has outputs
TEXT_CHUNK = 126  # tokens; sentence encoders are trained on 128, with CLS and SEP


def pretrained(source: Source, dtype: torch.dtype = torch.float32) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with sources.loading(source) as folder:
        return transformers.AutoModel.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )


@cache
def tokenizer(source: Source) -> Any:
    import transformers

    with sources.loading(source) as folder:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def window_starts(length: int, size: int) -> list[int]:
    """Evenly spaced windows that overlap by about half, with circular padding, so that no edge counts for much.

    Their number is a power of two, which gives a clip played twice over the same windows as the clip.
    """
    count = 2 ** max(0, round(math.log2(2 * length / size)))
    return [number * length // count for number in range(count)]


def looped(values: Tensor, size: int) -> Tensor:  # (T,) to (windows, size)
    starts = torch.tensor(window_starts(len(values), size))
    return values[(starts[:, None] + torch.arange(size)) % len(values)]


class WhisperEncoder(nn.Module):
    """Calls the layers one by one, since the stock encoder refuses input that is not padded to 30 s."""

    filters: Tensor

    def __init__(self, model: Any) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.encoder, self.width = model.encoder, model.config.d_model
        filters = melscale_fbanks(201, 0, RATE / 2, model.config.num_mel_bins, RATE, "slaney", "slaney")
        self.register_buffer("filters", filters.T.contiguous(), persistent=False)

    def forward(self, waves: Tensor, depth: int = 0, units: bool = False) -> list[Tensor]:  # (B, samples)
        """A `depth` of 0 is all layers. With `units`, some of each one's feed-forward units stand for its output."""
        with torch.autocast(waves.device.type, enabled=False):
            spectrum = torch.stft(waves, 400, 160, window=torch.hann_window(400).to(waves), return_complex=True)
            mel = (self.filters @ (spectrum.real.square() + spectrum.imag.square()))[..., :-1].clamp(min=1e-10).log10()
            mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        encoder = self.encoder
        states = [F.gelu(encoder.conv2(F.gelu(encoder.conv1(mel.to(encoder.dtype))))).mT.contiguous()]
        hidden = states[0] + encoder.embed_positions.weight[: states[0].shape[1]]
        layers, activations = encoder.layers[: depth or None], []
        for layer in layers:
            hidden = hidden + layer.self_attn(layer.self_attn_layer_norm(hidden))[0]
            inner = F.gelu(layer.fc1(layer.final_layer_norm(hidden)))
            activations += [inner[..., ::UNIT_STRIDE].contiguous()] if units else []
            if not (units and layer is layers[-1]):
                states.append(hidden := hidden + layer.fc2(inner))
        return activations if units else states


class Wav2VecEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # These draw from NumPy's generator and vary the number of states, so a run could not be repeated.
        model.config.apply_spec_augment, model.config.layerdrop = False, 0.0
        self.model, self.width = model, model.config.hidden_size

    def forward(self, waves: Tensor, depth: int = 0, units: bool = False) -> list[Tensor]:  # (B, samples)
        """As Whisper's, but always the layers' outputs."""
        waves = F.pad(F.layer_norm(waves, waves.shape[1:], eps=1e-7), (40, 40))  # 250 states a window, as Whisper
        states = self.model(waves.to(self.model.dtype), output_hidden_states=True).hidden_states
        return list(states[: depth + 1] if depth else states)


class TextEncoder(nn.Module):
    def __init__(self, source: Source, dtype: torch.dtype) -> None:
        super().__init__()
        self.source, self.model = source, pretrained(source, dtype)
        self.width = self.model.config.hidden_size

    def tokenize(self, text: str) -> list[int]:
        words = tokenizer(self.source)
        return words(text, add_special_tokens=False, split_special_tokens=True)["input_ids"] or [words.unk_token_id]

    def forward(self, tokens: Tensor) -> list[Tensor]:  # (B, at most TEXT_CHUNK)
        words = tokenizer(self.source)
        marked = F.pad(F.pad(tokens, (1, 0), value=words.cls_token_id), (0, 1), value=words.sep_token_id)
        return [layer[:, 1:-1] for layer in self.model(marked, output_hidden_states=True).hidden_states]


def audio_encoder(model: Any) -> WhisperEncoder | Wav2VecEncoder:
    return WhisperEncoder(model) if model.config.model_type == "whisper" else Wav2VecEncoder(model)
