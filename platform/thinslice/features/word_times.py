"""When each of Whisper's words was spoken, from its cross-attention (Radford et al., 2022; openai/whisper's timing)."""

import numpy as np
import torch
from torch import Tensor

from thinslice.models.whisper import SAMPLES_A_FRAME


def token_frames(attention: Tensor) -> np.ndarray:
    """The frame at which each token starts, from the alignment heads' logits (heads, tokens, frames).

    It is the monotonic path through the tokens with the highest sum of standardised attention (Viterbi).
    """
    weights = attention.float().softmax(2)
    std, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
    scores = ((weights - mean) / (std + 1e-8)).mean(0).cpu().numpy()  # (tokens, frames)
    totals, entries = scores.cumsum(1), []
    best = totals[0]  # of a path that is in this token at each frame
    for total in totals[1:]:
        gains = best - total  # of entering the next token after each frame
        running = np.maximum.accumulate(gains)
        entries.append(np.maximum.accumulate(np.where(gains == running, np.arange(len(gains)), 0)))
        best = running + total
    frames = [scores.shape[1] - 1]
    for entry in reversed(entries):
        frames.append(entry[frames[-1]])
    return np.array([0, *frames[:0:-1]])


def word_samples(pieces: list[str], frames: np.ndarray, words: list[str]) -> np.ndarray:
    """Where each word starts and ends, in samples: (words, 2).

    Args:
        pieces: Each token's text.
        frames: Where each token starts, and then where the last one ends.
        words: The words that are kept of that text, in order.
    """
    text, ends, spans, position = "".join(pieces), np.cumsum([len(piece) for piece in pieces]), [], 0
    for word in words:
        first = max(text.find(word, position), position)
        position = min(first + len(word), len(text))
        spans.append(np.searchsorted(ends, [first + 1, position]).clip(max=len(pieces) - 1) + [0, 1])
    return frames[np.array(spans, int).reshape(-1, 2)] * SAMPLES_A_FRAME
