"""Hub encoders behind one call: `encoder(input)` gives the states of its layers, each (batch, positions, width)."""

import itertools
import math
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import sources
from thinslice.models.layers import FoldedNorm
from thinslice.models.sources import Source

RATE = 16_000
WINDOW = 5 * RATE  # that an audio encoder reads when it is fine-tuned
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

    def forward(self, waves: Tensor, depth: int = 0) -> list[Tensor]:  # (B, samples); a depth of 0 is all layers
        with torch.autocast(waves.device.type, enabled=False):
            spectrum = torch.stft(waves, 400, 160, window=torch.hann_window(400).to(waves), return_complex=True)
            mel = (self.filters @ (spectrum.real.square() + spectrum.imag.square()))[..., :-1].clamp(min=1e-10).log10()
            mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        encoder = self.encoder
        states = [F.gelu(encoder.conv2(F.gelu(encoder.conv1(mel.to(encoder.dtype))))).mT.contiguous()]
        hidden = states[0] + encoder.embed_positions.weight[: states[0].shape[1]]
        for layer in encoder.layers[: depth or None]:
            states.append(hidden := layer(hidden, None))
        return states


class Wav2VecEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # These draw from NumPy's generator and vary the number of states, so a run could not be repeated.
        model.config.apply_spec_augment, model.config.layerdrop = False, 0.0
        self.model, self.width = model, model.config.hidden_size

    def forward(self, waves: Tensor, depth: int = 0) -> list[Tensor]:  # (B, samples); a depth of 0 is all layers
        waves = F.pad(F.layer_norm(waves, waves.shape[1:], eps=1e-7), (40, 40))  # 250 states a window, as Whisper
        states = self.model(waves.to(self.model.dtype), output_hidden_states=True).hidden_states
        return list(states[: depth + 1] if depth else states)


class ImageEncoder(nn.Module):
    """Each layer's state has three positions: the class token (or the maximum), the mean and the standard deviation."""

    mean: Tensor
    spread: Tensor

    def __init__(self, source: Source, size: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.is_timm = sources.family(source) == "timm"
        if self.is_timm:
            self.model = _timm(source, size).to(dtype)
            config = sources.settings(source)["pretrained_cfg"]
            mean, spread, self.width = config["mean"], config["std"], self.model.num_features
        else:
            self.model = pretrained(source, dtype)
            config = sources.settings(source, "preprocessor_config.json")
            mean, spread = (
                config.get("image_mean", [0.485, 0.456, 0.406]),
                config.get("image_std", [0.229, 0.224, 0.225]),
            )
            self.width = self.model.config.hidden_size
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(spread)[:, None, None], persistent=False)

    def train(self, mode: bool = True) -> "ImageEncoder":
        """Batch norm keeps its pretrained statistics, so a face's state depends on no other face in its batch."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, pictures: Tensor, layers_read: int = 1) -> list[Tensor]:  # (B, height, width, RGB) in bytes
        pixels = ((pictures.permute(0, 3, 1, 2) - self.mean) / self.spread).to(next(self.model.parameters()).dtype)
        if not self.is_timm:
            more = {"interpolate_pos_encoding": True} if self.model.config.model_type == "vit" else {}
            layers = self.model(pixels, output_hidden_states=True, **more).hidden_states[1:]
            layers = layers[:: -math.ceil(len(layers) / layers_read)][::-1]
            normed = [F.layer_norm(layer.float(), layer.shape[-1:]) for layer in layers]
            return [torch.stack([layer[:, 0], layer[:, 1:].mean(1), layer[:, 1:].std(1)], 1) for layer in normed]
        grid = self.model.forward_features(pixels)
        channels_first = grid.ndim == 4 and grid.shape[1] == self.width
        cells = grid.flatten(2).mT if channels_first else grid.flatten(1, -2)
        mean = cells.mean(1)
        return [
            torch.stack(
                [cells.amax(1), mean, (cells - mean[:, None]).detach().norm(dim=1) / (cells.shape[1] - 1) ** 0.5], 1
            )
        ]


def _timm(source: Source, size: int) -> Any:
    import timm

    sized = {"img_size": size} if sources.settings(source)["pretrained_cfg"].get("fixed_input_size") else {}
    with sources.loading(source) as folder:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **sized)
    # In these families a norm takes the output of the convolution listed before it, and costs as much time.
    if isinstance(model, timm.models.MobileNetV3 | timm.models.EfficientNet):
        for block in list(model.modules()):
            for (first, layer), (second, norm) in itertools.pairwise(list(block.named_children())):
                if type(layer) is nn.Conv2d and layer.bias is None and isinstance(norm, timm.layers.BatchNormAct2d):
                    block.set_submodule(first, FoldedNorm(layer, norm))
                    block.set_submodule(second, norm.act)
    return model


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
