"""Verdicts and champions are not decided by noise. All scores here are simulated."""

import os

import numpy as np
import pytest
from pandas import DataFrame
from simulation import simulated

from thinslice.analysis.contest import Candidate, contest
from thinslice.analysis.groups import disparities
from thinslice.analysis.leaks import Material, shares_recording
from thinslice.corpus.clips import Clip
from thinslice.reports.report import Context, write_report


@pytest.mark.parametrize("people", [60, 320])
def test_groups_drawn_by_lot_raise_few_alarms(people):
    assert np.mean([bool(disparities(simulated(seed, people))) for seed in range(200)]) <= 0.06


def test_a_gap_is_found_and_is_called_wider_only_if_it_is():
    shared, own = (
        [one for seed in range(40) for one in disparities(simulated(seed, 320, 5, gap, 0.7)) if one.column == "lot"]
        for gap in (0.7, 0)
    )
    assert len(shared) == len(own) == 40 and {one.group for one in shared} == {"1"}
    assert sum(one.high < 0 for one in shared) <= 3 and sum(one.high < 0 for one in own) >= 38


def test_leaked_clips_calibrate_no_interval():
    held = simulated(0, 400)
    leaked = np.arange(len(held.ids)) % 2 == 0
    held.scores[leaked], held.leaks = held.corpus.labels[leaked], {"a leak": leaked}
    held.cross_calibrate([held.corpus.labels])
    _, low, high = held.plain
    assert ((low <= held.corpus.labels) & (held.corpus.labels <= high))[~leaked].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("learnt", "tested", "leaks"),
    [
        ({"face_region": (0, 0, 0.5, 1)}, {"face_region": (0.5, 0, 1, 1)}, True),
        ({"face_region": (0, 0, 0.5, 1), "audio": "channel 1"}, {"audio": "channel 2"}, False),
        ({"face_region": (0, 0, 0.5, 1), "audio": "channel 1"}, {}, True),
        ({"end": 10}, {"start": 5}, True),
        ({"end": 10}, {"start": 10}, False),
    ],
)
def test_clips_of_one_file_leak_where_they_share_sound_or_pictures(learnt, tested, leaks):
    sides = ([Material(Clip.described("a.mp4", **own), "hash", "hash", "")] for own in (tested, learnt))
    assert shares_recording(*sides).tolist() == [leaks]


def test_a_report_of_200_traits_stays_small(tmp_path):
    assert os.path.getsize(write_report(str(tmp_path), simulated(0, 20, 200), Context("many", {}))["report"]) < 3e6


def duel(seed, noises, fitted=(100, 100), clips=80, forgotten=False, finders=(False, False)):
    random = np.random.default_rng(seed)
    truth = random.normal(size=(clips, 2))

    def by_clip(values):
        return DataFrame(values, map(str, range(len(values))), ["a", "b"])

    new, old = (
        Candidate(by_clip(truth + random.normal(0, noise, truth.shape)), frozenset(map(str, range(size))), *flags)
        for noise, size, *flags in zip(noises, fitted, (False, forgotten), finders, strict=True)
    )
    return contest(new, old, by_clip(truth), {str(n): n for n in range(100)})[0]


def test_a_tie_goes_to_the_model_that_finds_the_rated_person():
    assert duel(0, (1, 1), clips=5, finders=(True, False)) and not duel(0, (1, 1), clips=5, finders=(True, True))
    assert not duel(0, (2, 0.3), finders=(True, False))


def test_the_champion_moves_on_a_paired_interval_and_a_tie_goes_to_more_people():
    assert sum(duel(seed, (1, 1)) for seed in range(60)) <= 4
    assert duel(0, (0.3, 2), (50, 100)) and not duel(0, (2, 0.3), (100, 50))
    for clips in (80, 5):
        assert duel(0, (1, 1), (100, 80), clips) and not duel(0, (1, 1), (80, 100), clips)
    assert duel(0, (1, 1), forgotten=True) and not duel(0, (1, 1), (100, 0), 0)
