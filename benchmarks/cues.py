"""The cues that `export` writes, against Praat on SSPNet and against First Impressions' transcripts."""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas
import parselmouth
from scipy.stats import spearmanr

import thinslice


def exported(corpus):
    with tempfile.TemporaryDirectory() as folder:
        thinslice.export(corpus, out=f"{folder}/cues.parquet", set={"modalities": "audio"})
        return pandas.read_parquet(f"{folder}/cues.parquet").dropna(subset="pitch_hz")


def praat(path):
    """The range comes from a second pass around the speaker's quartiles, which avoids octave jumps (Hirst, 2011)."""
    sound = parselmouth.Sound(str(path))

    def voiced(*limits):
        return (own := sound.to_pitch(None, *limits).selected_array["frequency"])[own > 0]

    first, harmonicity = voiced(75, 600), sound.to_harmonicity_cc(0.02).values
    low, high = np.quantile(voiced(*np.quantile(first, [0.25, 0.75]) * [0.75, 1.5]), [0.1, 0.9])
    return np.median(first), 12 * np.log2(high / low), harmonicity[harmonicity > -200].mean()


def agreement(name, ours, theirs):
    r, rho, gap = np.corrcoef(ours, theirs)[0, 1], spearmanr(ours, theirs)[0], np.median(np.abs(ours - theirs))
    print(f"{name}: r {r:.3f}, rho {rho:.3f} over {len(ours)} clips; median difference {gap:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has sspnet, vlogs and portraits")
    data = parser.parse_args().data
    table = exported(data / "sspnet")
    theirs = np.array([praat(data / "sspnet" / name) for name in table["file"]])
    for name, own in zip(("pitch_hz", "pitch_range_semitones", "harmonicity_db"), theirs.T, strict=True):
        agreement(name, table[name], own)
    table = exported(data / "vlogs/clips.csv").merge(
        pandas.read_csv(data / "portraits/clips.csv")[["file", "transcript"]].dropna()
    )
    words = (re.findall(r"[a-z']+", own.lower()) for own in table["transcript"])
    syllables = [
        sum(max(1, len(re.findall(r"[aeiouy]+(?!$)|[aiouy]+$|(?<=[^aeiou]l)e$", word))) for word in own)
        for own in words
    ]
    agreement("speech_rate", table["speech_rate"], syllables / table["seconds"])


if __name__ == "__main__":
    main()
