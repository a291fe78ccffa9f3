"""Hub encoders of sound and text: `encoder(input)` gives the states of its layers, each (batch, positions, width)."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn

from thinslice.models import sources
from thinslice.models.bert import FrozenBert
from thinslice.models.sources import Source
from thinslice.models.whisper import RATE, WhisperEncoder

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
def tokenizer(source: Source) -> Tokenizer:
    """It neither pads nor truncates, and takes the name of a special token as plain text."""
    with sources.loading(source) as folder:
        if (file := Path(folder, "tokenizer.json")).exists():
            try:
                own = Tokenizer.from_file(str(file))
            except Exception as error:  # the library raises no narrower kind
                raise sources.damaged(folder, error) from None
        else:
            import transformers

            own = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    own.no_padding()
    own.no_truncation()
    own.encode_special_tokens = True
    return own


def window_starts(length: int, size: int) -> list[int]:
    """Evenly spaced windows that overlap by about half, with circular padding, so that no edge counts for much.

    Their number is a power of two, which gives a clip played twice over the same windows as the clip.
    """
    count = 2 ** max(0, round(math.log2(2 * length / size)))
    return [number * length // count for number in range(count)]


def looped(values: Tensor, size: int) -> Tensor:  # (T,) to (windows, size)
    starts = torch.tensor(window_starts(len(values), size))
    return values[(starts[:, None] + torch.arange(size)) % len(values)]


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
    def __init__(self, source: Source, model: Any) -> None:
        super().__init__()
        self.source, self.model = source, model

    def tokenize(self, text: str) -> list[int]:
        words = tokenizer(self.source)
        unknown = words.token_to_id("[UNK]") or words.token_to_id("<unk>") or 0
        return words.encode(text, add_special_tokens=False).ids or [unknown]

    def forward(self, tokens: Tensor) -> list[Tensor]:  # (B, at most TEXT_CHUNK)
        cls, sep = tokenizer(self.source).encode("").ids
        marked = F.pad(F.pad(tokens, (1, 0), value=cls), (0, 1), value=sep)
        is_own = isinstance(self.model, FrozenBert)
        states = self.model(marked) if is_own else self.model(marked, output_hidden_states=True).hidden_states
        return [layer[:, 1:-1] for layer in states]


def audio_encoder(model: Any) -> WhisperEncoder | Wav2VecEncoder:
    if model.config.model_type == "whisper":
        return WhisperEncoder(model.encoder, model.config.encoder_attention_heads)
    return Wav2VecEncoder(model)
