"""Transcripts from Whisper, in the language spoken.

Decoding is greedy, and written out here so that one pass of the encoder serves to detect speech, to name the
language and to transcribe. Clips are never batched, since a neighbour could tip a word.
"""

import math
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from thinslice.features.word_times import token_frames, word_samples
from thinslice.media.recording import RATE, Sound
from thinslice.models import hub, sources
from thinslice.models.sources import Source
from thinslice.models.whisper import SAMPLES_A_FRAME, Decoding, WhisperEncoder

SPAN = 30 * RATE
MAX_TOKENS = 224
MOST_TOKENS_A_SECOND = 52
NO_SPEECH = 0.6  # Whisper's own thresholds, from its paper
UNSURE = -1.0
REPETITIVE = 2.4
SURE_OF_THE_END = -0.5
SHORTEST_SPLIT = 4 * RATE
GPU_TOKENS_A_SYNC = 8  # are queued before the host reads them, at the cost of a few beyond the end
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


def spans(sound: Sound) -> Iterator[tuple[int, np.ndarray]]:
    """Stretches of at most 30 s, each with its first sample."""
    start = 0
    while sound.samples - start > SPAN:
        wave = sound.read(start, start + SPAN)
        cut = _quietest(wave, 20 * RATE, SPAN)
        yield start, wave[:cut]
        start += cut
    yield start, sound.read(start, sound.samples)


class Utterance(NamedTuple):
    text: str
    language: str
    samples: np.ndarray  # (words, 2)


class Transcriber:
    def __init__(self, encoder: WhisperEncoder, decoder: Any, source: Source, quick: bool) -> None:
        self.quick = quick
        self.encoder, self.decoder, self.tokenizer = encoder, decoder, hub.tokenizer(source)
        self.heads, self.device = sources.settings(source)["decoder_attention_heads"], encoder.filters.device
        settings = sources.settings(source, "generation_config.json")
        self.languages = {name.strip("<|>"): token for name, token in settings.get("lang_to_id", {}).items()}
        self.start, self.end = settings["decoder_start_token_id"], settings["eos_token_id"]
        self.no_timestamps = settings["no_timestamps_token_id"]
        self.task = [settings["task_to_id"]["transcribe"]] if self.languages else []
        last_layer = [(len(decoder.layers) - 1, head) for head in range(self.heads)]
        self.alignment_heads = settings.get("alignment_heads", last_layer)
        self.tokens_a_sync = GPU_TOKENS_A_SYNC if self.device.type == "cuda" else 1

    def __call__(self, sound: Sound, language: str = "") -> tuple[str, str, np.ndarray | None]:
        """The words, the code of their language, and their times. Where nobody speaks there are none."""
        audible = ((start, wave) for start, wave in spans(sound) if len(wave) > RATE // 4 and np.abs(wave).max() > 1e-3)
        utterances = [one for start, wave in audible for one in self._transcribe(start, wave, language)]
        if not utterances:
            return "", "", None
        texts, codes, samples = zip(*utterances, strict=True)
        starts, stops = np.concatenate(samples).clip(0, sound.samples - 1).T
        return " ".join(texts), max(codes, key=codes.count), sound.times(starts, np.maximum(stops, starts + 1))

    def _transcribe(self, start: int, wave: np.ndarray, code: str) -> Iterator[Utterance]:
        samples = F.pad(torch.from_numpy(wave), (0, 0 if self.quick else SPAN - len(wave))).to(self.device)
        decoder = Decoding(self.decoder, self.heads, *self.encoder.padded(samples))
        opening = decoder.step(torch.tensor([self.start], device=self.device))
        no_speech = float(opening.softmax(0)[self.no_timestamps - 1])
        if self.languages and code not in self.languages:
            code = list(self.languages)[int(opening[list(self.languages.values())].argmax())]
        prompt = [*([self.languages[code]] if self.languages else []), *self.task, self.no_timestamps]
        tokens, confidence = self._greedy(decoder, prompt, len(wave) / RATE, no_speech < NO_SPEECH)
        if len(tokens) == MAX_TOKENS and len(wave) > SHORTEST_SPLIT and no_speech < NO_SPEECH:
            # Greek, Thai or Hindi takes several tokens a letter, so each half gets the limit to itself.
            cut = _quietest(wave, len(wave) // 3, 2 * len(wave) // 3)
            yield from self._transcribe(start, wave[:cut], code)
            yield from self._transcribe(start + cut, wave[cut:], code)
            return
        text = spoken_words(self.tokenizer.decode(tokens))
        repetitive = len(text.encode()) > REPETITIVE * len(zlib.compress(text.encode()))
        hallucinated = no_speech > NO_SPEECH and (confidence < UNSURE or len(tokens) < 8 or repetitive)
        if re.search(r"\w", text) and not hallucinated:
            attention = decoder.cross_attention(self.alignment_heads, len(prompt), len(wave) // SAMPLES_A_FRAME)
            frames = np.append(token_frames(attention[:, : len(tokens) + 1]), attention.shape[2])
            pieces = [self.tokenizer.decode([token]) for token in tokens]
            yield Utterance(text, code or "en", start + word_samples(pieces, frames, text.split()))

    def _greedy(self, decoder: Decoding, prompt: list[int], seconds: float, speech: bool) -> tuple[list[int], float]:
        """The tokens, and their mean log-probability. A phrase that Whisper gets stuck on is kept once."""
        tokens: list[int] = []
        total = 0.0
        limit = math.ceil(min(MAX_TOKENS, 16 + MOST_TOKENS_A_SECOND * seconds))
        for token, log_prob in self._likeliest(decoder, prompt, limit, seconds if speech else 0):
            total += log_prob
            if token == self.end:
                break
            tokens.append(token)
            for size in range(1, len(tokens) // 4 + 1):
                repeats = max(4, 24 // size)
                if tokens[-size * repeats :] == tokens[-size:] * repeats:
                    return tokens[: -size * (repeats - 1)], total / len(tokens)
        return tokens, total / (len(tokens) + 1)

    def _likeliest(
        self, decoder: Decoding, prompt: list[int], limit: int, fewest: float
    ) -> Iterator[tuple[int, float]]:
        """Up to `limit` tokens with their log-probabilities. Before the `fewest`, only a sure end of text counts."""
        last = torch.tensor(prompt, device=self.device)
        for first in range(0, limit, self.tokens_a_sync):
            steps = []
            for position in range(first, min(limit, first + self.tokens_a_sync)):
                log_probs = decoder.step(last)[: self.end + 1].log_softmax(0)
                if position < fewest:  # after a word that the clip cuts in two, Whisper may give up and drop the rest
                    F.threshold(log_probs[self.end :], SURE_OF_THE_END, -math.inf, inplace=True)
                best, last = log_probs.max(0, keepdim=True)
                steps.append(torch.cat([last, best]))
            yield from ((int(token), log_prob) for token, log_prob in torch.stack(steps).tolist())
