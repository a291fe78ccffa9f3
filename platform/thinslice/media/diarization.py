"""Who speaks when: agglomerative clustering of the pieces of speech, then Viterbi resegmentation.

The constants were chosen on half of the people of three corpora. docs/results.md has the errors on the other half.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from thinslice.media.recording import RATE, Sound
from thinslice.media.speech import Pieces, find_pieces

BLOCK = 120 * RATE  # is clustered by itself first, so that memory stays flat
SHORTEST_PIECE = 0.67  # seconds; a shorter one says too little to form a cluster, and only joins one
SHORTEST_VOICE, RARE, ALWAYS_A_VOICE = 1.5, 0.02, 15.0  # seconds, a share of all speech, and seconds
SAME_VOICE = 0.948  # the least `_affinity` that merges two clusters
COHESION, COHESION_PRIOR = 0.7, 2.1
AGREEMENT, AGREEMENT_PRIOR = 0.1, 2.0
DOUBT, ENOUGH_SECONDS = 0.196, 8.0
LEVEL_PENALTY, FREE_DECIBELS = 0.015, 10.0
SWITCH_COST = 0.04
NO_SPEECH, CLEAR_SPEECH = 0.15, 0.8  # `Pieces.speech`
LIKE_SPEECH = 0.7  # a cosine


def diarize(sound: Sound, segmenter: str, heartbeat: Callable[[], object] = lambda: None) -> np.ndarray:
    """The pieces of speech: (pieces, 4). Each has its first sample, its end, its voice, and how typical it is of that.

    Args:
        sound: At least half a second.
        segmenter: The path of pyannote's ONNX file.
        heartbeat: Is called after each block.
    """
    edges = np.linspace(0, sound.samples, 1 + math.ceil(sound.samples / BLOCK)).astype(int)
    blocks = []
    for start, stop in pairwise(edges):
        pieces = find_pieces(sound.read(start, stop), segmenter)
        blocks.append(pieces._replace(spans=pieces.spans + start))
        heartbeat()
    blocks = _without_music(blocks)
    pieces, voices = _joined(blocks), label_voices(blocks)
    similarities = (
        pieces.embeddings @ (np.eye(1 + voices.max(initial=0))[voices].T * _weights(pieces) @ pieces.embeddings).T
    )
    typicality = np.argsort(np.argsort(similarities[np.arange(len(voices)), voices]))  # as a rank
    return np.column_stack([pieces.spans, voices, typicality])


def _without_music(blocks: list[Pieces]) -> list[Pieces]:
    """Drop the pieces in which Silero hears no speech. It misses some voices, so not those like its clear speech."""
    if not len(clear := np.concatenate([own.embeddings[own.speech > CLEAR_SPEECH] for own in blocks])):
        return blocks
    kept = ((own.speech > NO_SPEECH) | ((own.embeddings @ clear.T).max(1) > LIKE_SPEECH) for own in blocks)
    return [Pieces(*(field[rows] for field in own)) for own, rows in zip(blocks, kept, strict=True)]


def _joined(blocks: list[Pieces]) -> Pieces:
    """The segmenter's speakers mean nothing across blocks, so they are left out."""
    spans, *rest = (np.concatenate(field) for field in zip(*(block[:-1] for block in blocks), strict=True))
    return blocks[0] if len(blocks) == 1 else Pieces._make([spans, *rest, np.zeros((len(spans), 0, 3))])


def label_voices(blocks: list[Pieces]) -> np.ndarray:
    """The number of the voice of each piece of these consecutive `blocks`."""
    clusters, costs, count = [], [], 0
    for block in blocks:
        own = _merged(block, np.where(_weights(block) > 0, np.arange(len(block.spans)), -1))
        clusters.append(np.where(own < 0, -1, own + count))
        count += own.max(initial=-1) + 1
        costs.append(_switch_costs(block.speakers))
    pieces, labels = _joined(blocks), np.concatenate(clusters)
    for _ in range(2):
        labels = _resegmented(pieces, _merged(pieces, labels), np.concatenate(costs))
    return labels


def _seconds(pieces: Pieces) -> np.ndarray:
    return np.diff(pieces.spans)[:, 0] / RATE


def _weights(pieces: Pieces) -> np.ndarray:
    return _seconds(pieces) * (_seconds(pieces) >= SHORTEST_PIECE)


def _disattenuated(pieces: Pieces) -> np.ndarray:
    """The embeddings over the root of their reliability, so that one voice's products are about 1 at any length."""
    seconds = _seconds(pieces)
    return pieces.embeddings / np.sqrt(np.maximum(0.45, 0.92 * seconds / (seconds + 0.33)))[:, None]


def _members(pieces: Pieces, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clusters that have any weight, and each piece's weight in each: (clusters, pieces)."""
    names = np.unique(labels[(labels >= 0) & (_weights(pieces) > 0)])
    return names, (names[:, None] == labels) * _weights(pieces)


def _pair_sums(members: np.ndarray, features: np.ndarray) -> np.ndarray:
    """For each two clusters, the weighted sum of the products of `features` over pairs of different pieces."""
    totals = members @ features
    return totals @ totals.T - np.diag(np.square(members) @ np.square(features).sum(1))


def _level_penalty(differences: np.ndarray) -> np.ndarray:
    """A voice that bleeds into another's microphone is far fainter."""
    return LEVEL_PENALTY * np.maximum(0, np.abs(differences) - FREE_DECIBELS)


def _affinity(sums: np.ndarray, seconds: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Average linkage, corrected for how alike the clusters' own pieces are and for how little speech they hold.

    It falls where the segmenter gave their pieces to different speakers, and where their levels are far apart.
    """
    products, pairs, agreeing, compared = sums
    own_products, own_pairs = products.diagonal(), pairs.diagonal()
    within = (own_products[:, None] + own_products + COHESION_PRIOR) / (own_pairs[:, None] + own_pairs + COHESION_PRIOR)
    variance = 1 / np.minimum(seconds, ENOUGH_SECONDS)
    affinity = products / pairs.clip(min=1e-9) - COHESION * (within - 1) + DOUBT * np.sqrt(variance[:, None] + variance)
    affinity -= AGREEMENT * (compared - agreeing) / (compared + AGREEMENT_PRIOR)
    np.fill_diagonal(affinity, -np.inf)
    return affinity - _level_penalty(levels[:, None] - levels)


def _merged(pieces: Pieces, labels: np.ndarray) -> np.ndarray:
    """Merge the two closest clusters while they are one voice. A label of -1 is no cluster."""
    names, members = _members(pieces, labels)
    count, windows, _ = pieces.speakers.shape
    features = _disattenuated(pieces), np.ones((count, 1)), pieces.speakers.reshape(count, 3 * windows)
    sums = np.stack([_pair_sums(members, own) for own in (*features, pieces.speakers.sum(2))])
    totals = np.stack([members.sum(1), members @ pieces.levels])
    while len(names) > 1:
        affinity = _affinity(sums, totals[0], totals[1] / totals[0])
        kept, gone = divmod(int(affinity.argmax()), len(names))
        if affinity[kept, gone] < SAME_VOICE:
            break
        labels = np.where(labels == names[gone], names[kept], labels)
        sums[:, kept] += sums[:, gone]
        sums[:, :, kept] += sums[:, :, gone]
        totals[:, kept] += totals[:, gone]
        rest = np.arange(len(names)) != gone
        names, sums, totals = names[rest], sums[:, rest][:, :, rest], totals[:, rest]
    return labels


def _switch_costs(speakers: np.ndarray) -> np.ndarray:
    """Of a new voice at each piece: high where the segmenter has the speaker of the piece before."""
    before = np.roll(speakers, 1, axis=0)
    agreeing, compared = (before * speakers).sum((1, 2)), (before.sum(2) * speakers.sum(2)).sum(1)
    return SWITCH_COST * (0.1 + (agreeing + 0.005) / (compared + 0.01))


def _resegmented(pieces: Pieces, labels: np.ndarray, switch_costs: np.ndarray) -> np.ndarray:
    """Give every piece to one of the clusters that are large enough to be a voice."""
    _, members = _members(pieces, labels)
    seconds = members.sum(1)
    members = members[seconds >= np.clip(RARE * seconds.sum(), SHORTEST_VOICE, ALWAYS_A_VOICE)]
    if len(members) < 2:
        return np.zeros(len(labels), int)
    embeddings, seconds = _disattenuated(pieces), members.sum(1)
    others = embeddings @ (members @ embeddings).T - members.T * np.square(embeddings).sum(1, keepdims=True)
    products, pairs = (_pair_sums(members, own).diagonal() for own in (embeddings, np.ones((len(labels), 1))))
    scores = (others + 0.05) / (seconds - members.T + 0.05) - 0.5 * (products + 1) / (pairs + 1)
    scores -= _level_penalty(pieces.levels[:, None] - members @ pieces.levels / seconds)
    return _viterbi(scores * _seconds(pieces)[:, None], switch_costs)


def _viterbi(scores: np.ndarray, switch_costs: np.ndarray) -> np.ndarray:
    """The states with the highest sum of `scores` (steps, states), less the cost of each change."""
    best, origins = scores[0], []
    for own, cost in zip(scores[1:], switch_costs[1:], strict=True):
        origins.append(np.where(best.max() - cost > best, best.argmax(), np.arange(len(best))))
        best = np.maximum(best, best.max() - cost) + own
    path = [int(best.argmax())]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])
