"""How often the verdict says that scores differ by lot, or a cue that is noise seems to count. All is simulated."""

import argparse
import sys
from pathlib import Path

import numpy as np

from thinslice.analysis.groups import disparities
from thinslice.analysis.lens import lens

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulation import simulated


def has_false_cue(held, people, seed):
    held.cues = dict(enumerate(np.random.default_rng([seed, 1]).normal(size=(10, people))[:, held.corpus.people]))
    return any(own.low * own.high > 0 for pair in lens(held).cues.values() for own in pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    for people, traits, groups in ((30, 5, 2), (160, 5, 2), (30, 11, 6)):
        alarms = [bool(disparities(simulated(seed, people * groups, traits, groups=groups))) for seed in range(runs)]
        print(f"{people} people a group, {groups} groups, {traits} traits: {np.mean(alarms):.1%}", flush=True)
    for people in (30, 100, 300):
        alarms = [has_false_cue(simulated(seed, people, 3), people, seed) for seed in range(runs // 10)]
        print(f"{people} people, 10 cues, 3 traits: {np.mean(alarms):.1%}", flush=True)


if __name__ == "__main__":
    main()
