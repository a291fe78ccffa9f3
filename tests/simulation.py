"""Simulated held-out scores."""

import numpy as np

from thinslice.analysis.heldout import HeldOut
from thinslice.corpus.clips import Clip, Corpus, Trait


def simulated(seed, people=60, traits=5, label_gap=0.0, score_gap=0.0, groups=2):
    """Two group columns, and 1 to 4 clips a person. The gaps, in standard deviations, lower group 1 of `lot`."""
    random = np.random.default_rng(seed)
    owners = np.repeat(np.arange(people), random.integers(1, 5, people))
    truth = (random.normal(size=(people, traits)) + random.normal(size=(people, 1)))[owners] / 2**0.5
    lots = {column: random.permutation(np.arange(people) % groups)[owners] for column in ("lot", "other")}
    labels, scores = (
        0.5 + 0.1 * (truth + random.normal(0, 0.4, truth.shape) - gap * lots["lot"][:, None])
        for gap in (label_gap, score_gap)
    )
    corpus = Corpus(
        "",
        [Clip(str(n), person=str(owner)) for n, owner in enumerate(owners)],
        [Trait(f"t{n}", f"t{n}") for n in range(traits)],
        [{"": row} for row in labels],
        labels,
        {column: list(map(str, values)) for column, values in lots.items()},
        True,
    )
    size = len(owners)
    return HeldOut(
        corpus, list(map(str, range(size))), ["audio"] * size, [""] * size, {"audio": scores}, 0 * labels + 0.5
    )
