"""How often the verdict says that scores differ between groups drawn by lot. All scores are simulated."""

import argparse
import sys
from pathlib import Path

import numpy as np

from thinslice.analysis.groups import disparities

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulation import simulated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    for people, traits, groups in ((30, 5, 2), (160, 5, 2), (30, 11, 6)):
        alarms = [bool(disparities(simulated(seed, people * groups, traits, groups=groups))) for seed in range(runs)]
        print(f"{people} people a group, {groups} groups, {traits} traits: {np.mean(alarms):.1%}", flush=True)


if __name__ == "__main__":
    main()
