"""What removing raters' offsets gains, and how well Bradley-Terry recovers labels, with SSPNet's real raters."""

import argparse

import numpy as np
import pandas

from thinslice.analysis.metrics import mean_r
from thinslice.corpus.reading import read_corpus


def offsets(ratings, traits, each, random):
    """Each clip keeps so many raters, drawn by lot. Their labels are set against the mean of all eleven."""
    rows = [
        {"file": f"{clip}.wav", "rater": rater} | dict(zip(traits, own[rater], strict=True))
        for clip, own in enumerate(ratings)
        for rater in random.choice(len(own), each, replace=False)
    ]
    labels = (read_corpus(pandas.DataFrame(rows), keep_offsets=keep).labels for keep in (True, False))
    return [mean_r(own, ratings.mean(1)) for own in labels]


def pairs(ratings, traits, each, random):
    """Each clip is in so many pairs on average. One rater's two scores decide a pair, and equal ones tie."""
    rows = []
    for rater in random.integers(ratings.shape[1], size=each * len(ratings) // 2):
        a, b = random.choice(len(ratings), 2, replace=False)
        outcomes = (("tie", "first", "second")[int(own)] for own in np.sign(ratings[a, rater] - ratings[b, rater]))
        rows.append({"file_a": f"{a}.wav", "file_b": f"{b}.wav"} | dict(zip(traits, outcomes, strict=True)))
    found = read_corpus(pandas.DataFrame(rows))
    return mean_r(found.labels, ratings.mean(1)[[int(clip.name.removesuffix(".wav")) for clip in found.clips]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sspnet")
    corpus, random = read_corpus(parser.parse_args().sspnet), np.random.default_rng(0)
    ratings, traits = np.array([list(own.values()) for own in corpus.ratings]), [own.name for own in corpus.traits]
    for each in (2, 3, 5):
        plain, corrected = np.mean([offsets(ratings, traits, each, random) for _ in range(5)], axis=0)
        print(f"{each} raters a clip: r {plain:.3f} as a plain mean, and {corrected:.3f} without the offsets")
    for each in (20, 100):
        print(f"{each} pairs a clip: r {pairs(ratings, traits, each, random):.3f}")


if __name__ == "__main__":
    main()
