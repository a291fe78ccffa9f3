"""From pieces of speech to one person's turns, and from those to the sound that extractors read."""

import tempfile
from collections.abc import Callable, Iterator

import numpy as np

from thinslice.media.recording import RATE, SHORTEST, Sound, pcm
from thinslice.media.signals import STEP, decibels

LONGEST_PAUSE = 3 * RATE // 2  # a longer one is a wait, and is dropped
SHORTEST_TURN = RATE // 4  # of one that stands alone; less is a click or a breath
QUIET = 25  # dB below a voice's level, at which the ends of its turns are trimmed
BACKGROUND = 16  # dB below a voice's level, at which a piece is taken for another's voice that bleeds in
LEVEL = -26.0  # dBFS, as in ITU-T P.56
# A constant hiss this far below the speech makes digital silence, rounding noise and bands that a codec left empty
# look alike. It is inaudible beside speech, and costs no accuracy.
NOISE_FLOOR = 35
BLOCK = 30 * RATE


def turns_of(pieces: np.ndarray, voice: int, sound: Sound) -> np.ndarray:
    """A `voice`'s `pieces` of a `sound`, joined over the pauses in which nobody else speaks: (turns, 2), in samples."""
    levels = np.array([decibels(sound.read(*piece[:2])) if piece[2] == voice else -np.inf for piece in pieces])
    is_own, sizes = pieces[:, 2] == voice, pieces[:, 1] - pieces[:, 0]
    level = np.quantile(levels[is_own], 0.7, weights=sizes[is_own], method="inverted_cdf")
    is_faint = is_own & (levels < level - BACKGROUND)
    kept = ~(is_faint & (sizes < RATE // 2))  # a brief one is a breath, which ends no turn
    pieces, own = pieces[kept], np.flatnonzero((is_own & ~is_faint)[kept])
    breaks = (np.diff(own) > 1) | (pieces[own[1:], 0] - pieces[own[:-1], 1] > LONGEST_PAUSE)
    turns = [
        _trimmed(sound, pieces[run[0], 0], pieces[run[-1], 1], level)
        for run in np.split(own, np.flatnonzero(breaks) + 1)
    ]
    return np.array([turn for turn in turns if turn[1] - turn[0] >= SHORTEST_TURN], int).reshape(-1, 2)


def _trimmed(sound: Sound, start: int, stop: int, level: float) -> tuple[int, int]:
    """The segmenter's edges reach into the silence around a turn. A stretch that is all quiet is trimmed to nothing."""

    def quiet_samples(wave: np.ndarray) -> int:
        frames = wave[: len(wave) // STEP * STEP].reshape(-1, STEP)
        loud = np.convolve(decibels(frames, axis=1) > level - QUIET, np.ones(3), "valid") == 3  # a click is shorter
        return STEP * int(np.argmax(loud)) if loud.any() else len(wave)

    if stop - start < SHORTEST_TURN:
        return start, stop
    head, tail = sound.read(start, min(stop, start + 3 * RATE)), sound.read(max(start, stop - 3 * RATE), stop)
    return start + quiet_samples(head), stop - quiet_samples(tail[::-1])


def _blocks(sound: Sound, turns: np.ndarray) -> Iterator[np.ndarray]:
    for start, stop in turns:
        yield from (sound.read(first, min(stop, first + BLOCK)) for first in range(start, stop, BLOCK))


def level_of(sound: Sound, turns: np.ndarray) -> float:
    """Of these `turns` of a `sound`, in dBFS."""
    energy = sum(len(wave) * float(wave.var()) for wave in _blocks(sound, turns))
    return float(10 * np.log10(energy / np.diff(turns).sum() + 1e-12))


def lengthened(turns: np.ndarray, sound: Sound) -> np.ndarray:
    """The `turns`; or, if they come to under a second, the second of the `sound` that starts with the longest."""
    size = round(SHORTEST * RATE)
    if np.diff(turns).sum() >= size:
        return turns
    start = min(turns[np.diff(turns).argmax(), 0], sound.samples - size)
    return np.array([[start, start + size]])


def rewritten(sound: Sound, turns: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> Sound:
    """These `turns` of a `sound` end to end, with a `change` made to each block. Their times are kept."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  (the Sound owns it)
    for wave in _blocks(sound, turns):
        file.write(pcm(change(wave)))
    cuts, written = list[tuple[int, float]](), 0
    for start, stop in turns:
        firsts = np.array([start, *(first for first, _ in sound.cuts if start < first < stop)])
        cuts += zip((written + firsts - start).tolist(), sound.times(firsts, firsts + 1)[:, 0].tolist(), strict=True)
        written += stop - start
    return Sound(file, tuple(cuts))


def levelled(sound: Sound, turns: np.ndarray) -> Sound:
    """These `turns` of a `sound` at the standard level, over the standard noise floor."""
    gain, random = 10 ** ((LEVEL - level_of(sound, turns)) / 20), np.random.default_rng(0)
    floor = 10 ** ((LEVEL - NOISE_FLOOR) / 20)
    return rewritten(sound, turns, lambda wave: gain * wave + floor * random.standard_normal(len(wave), np.float32))
