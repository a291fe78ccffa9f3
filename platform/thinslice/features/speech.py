"""Transcripts from Whisper, in the language spoken.

Decoding is greedy, and written out here so that one pass of the encoder serves to detect speech, to name the
language and to transcribe. Clips are never batched, since a neighbour could tip a word.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from thinslice.features.recording import RATE, Sound
from thinslice.models import hub, sources
from thinslice.models.sources import Source

SPAN = 30 * RATE
MAX_TOKENS = 224
MOST_TOKENS_A_SECOND = 52
NO_SPEECH = 0.6  # Whisper's own thresholds, from its paper
UNSURE = -1.0
REPETITIVE = 2.4
SURE_OF_THE_END = -0.5
SHORTEST_SPLIT = 4 * RATE
SOUND_EFFECT = re.compile(r"\[.*?\]|\(.*?\)|\*.*?\*|（.*?）")
NOTE = "[♪♫🎵🎶]"


def spoken_words(text: str) -> str:
    """Without Whisper's captions for sounds. It marks music by a note or a run of them, and lyrics by a pair."""
    text = re.sub(rf"{NOTE}(\s*{NOTE})+", " ", SOUND_EFFECT.sub("", text))
    return " ".join(re.sub(rf"{NOTE}(.*?{NOTE})?", " ", text).split())


def _quietest(wave: np.ndarray, start: int, stop: int) -> int:
    """The middle of the quietest fifth of a second between two samples: a place to cut between words."""
    fifth = RATE // 5
    fifths = wave[start : start + (stop - start) // fifth * fifth].reshape(-1, fifth)
    return start + fifth // 2 + fifth * int(fifths.std(axis=1).argmin())


def spans(sound: Sound) -> Iterator[np.ndarray]:
    """Stretches of at most 30 s."""
    start = 0
    while sound.samples - start > SPAN:
        wave = sound.read(start, start + SPAN)
        cut = _quietest(wave, 20 * RATE, SPAN)
        yield wave[:cut]
        start += cut
    yield sound.read(start, sound.samples)


class Transcriber:
    def __init__(self, model: Any, source: Source) -> None:
        self.model, self.words = model, hub.tokenizer(source)
        self.encoder = hub.WhisperEncoder(model).to(model.device)
        settings = sources.settings(source, "generation_config.json")
        self.languages = {name.strip("<|>"): token for name, token in settings.get("lang_to_id", {}).items()}
        self.start, self.end = settings["decoder_start_token_id"], settings["eos_token_id"]
        self.no_timestamps = settings["no_timestamps_token_id"]
        self.task = [settings["task_to_id"]["transcribe"]] if self.languages else []

    def __call__(self, sound: Sound, language: str = "") -> tuple[str, str]:
        """Return the words and the code of their language; both are empty where nobody speaks."""
        heard = [
            self._hear(wave, language) for wave in spans(sound) if len(wave) > RATE // 4 and np.abs(wave).max() > 1e-3
        ]
        heard = [(text, code) for text, code in heard if text]
        if not heard:
            return "", ""
        codes = [code for _, code in heard]
        return " ".join(text for text, _ in heard), max(codes, key=codes.count)

    def _hear(self, wave: np.ndarray, code: str) -> tuple[str, str]:
        padded = F.pad(torch.from_numpy(wave), (0, SPAN - len(wave))).to(self.model.device)
        decoder = _Decoder(self.model.decoder, self.model.encoder.layer_norm(self.encoder(padded[None])[-1]))
        opening = decoder.step([self.start])
        no_speech = float(opening.softmax(0)[self.no_timestamps - 1])
        if self.languages and code not in self.languages:
            code = list(self.languages)[int(opening[list(self.languages.values())].argmax())]
        prompt = [*([self.languages[code]] if self.languages else []), *self.task, self.no_timestamps]
        tokens, confidence = self._greedy(decoder, prompt, len(wave) / RATE, no_speech < NO_SPEECH)
        if len(tokens) == MAX_TOKENS and len(wave) > SHORTEST_SPLIT and no_speech < NO_SPEECH:
            # Greek, Thai or Hindi takes several tokens a letter, so each half gets the limit to itself.
            halves = np.split(wave, [_quietest(wave, len(wave) // 3, 2 * len(wave) // 3)])
            return " ".join(self._hear(half, code)[0] for half in halves).strip(), code or "en"
        text = spoken_words(self.words.decode(tokens))
        looping = len(text.encode()) > REPETITIVE * len(zlib.compress(text.encode()))
        invented = no_speech > NO_SPEECH and (confidence < UNSURE or len(tokens) < 8 or looping)
        return "" if invented or not re.search(r"\w", text) else text, code or "en"

    def _greedy(self, decoder: "_Decoder", prompt: list[int], seconds: float, speech: bool) -> tuple[list[int], float]:
        """The tokens, and their mean log-probability. A phrase that Whisper gets stuck on is kept once."""
        tokens: list[int] = []
        total = 0.0
        while len(tokens) < min(MAX_TOKENS, 16 + MOST_TOKENS_A_SECOND * seconds):
            odds = decoder.step(tokens[-1:] or prompt)[: self.end + 1].log_softmax(0)
            # After a word that the clip cuts in two, Whisper may give up, unsure, with all the rest unheard.
            early = speech and len(tokens) < seconds and odds[self.end] < SURE_OF_THE_END
            best, token = odds[: self.end if early else None].max(0)
            total += float(best)
            if token == self.end:
                break
            tokens.append(int(token))
            for size in range(1, len(tokens) // 4 + 1):
                repeats = max(4, 24 // size)
                if tokens[-size * repeats :] == tokens[-size:] * repeats:
                    return tokens[: -size * (repeats - 1)], total / len(tokens)
        return tokens, total / (len(tokens) + 1)


class _Decoder:
    """Whisper's decoder over one stretch of sound, with the keys and values seen so far."""

    def __init__(self, decoder: Any, heard: Tensor) -> None:
        self.decoder, self.position = decoder, 0
        self.heads = decoder.config.decoder_attention_heads
        listeners = [layer.encoder_attn for layer in decoder.layers]
        self.heard = [
            (self._split(ear.k_proj(heard)).contiguous(), self._split(ear.v_proj(heard)).contiguous())
            for ear in listeners
        ]
        self.said = heard.new_empty(len(listeners), 2, 1, self.heads, MAX_TOKENS + 8, heard.shape[-1] // self.heads)

    def _split(self, states: Tensor) -> Tensor:  # (1, T, width) to (1, heads, T, width / heads)
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _attend(
        self, attention: Any, states: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        mixed = F.scaled_dot_product_attention(self._split(attention.q_proj(states)), keys, values, mask)
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))

    def step(self, tokens: list[int]) -> Tensor:
        """The logits of the token that follows these."""
        decoder, first, last = self.decoder, self.position, self.position + len(tokens)
        hidden = (decoder.embed_tokens.weight[tokens] + decoder.embed_positions.weight[first:last])[None]
        mask = hidden.new_ones(len(tokens), last, dtype=torch.bool).tril(first) if len(tokens) > 1 else None
        for layer, (keys, values), heard in zip(decoder.layers, self.said, self.heard, strict=True):
            normed = layer.self_attn_layer_norm(hidden)
            keys[:, :, first:last] = self._split(layer.self_attn.k_proj(normed))
            values[:, :, first:last] = self._split(layer.self_attn.v_proj(normed))
            hidden = hidden + self._attend(layer.self_attn, normed, keys[:, :, :last], values[:, :, :last], mask)
            hidden = hidden + self._attend(layer.encoder_attn, layer.encoder_attn_layer_norm(hidden), *heard)
            hidden = hidden + layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(hidden))))
        self.position = last
        return (decoder.embed_tokens.weight @ decoder.layer_norm(hidden[0, -1])).float()
