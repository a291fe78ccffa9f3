"""Cues, confounds, self-reports, projections and comparisons, on simulated held-out scores."""

import re

import numpy as np
import pandas
import pytest
from simulation import simulated

from thinslice import InputError
from thinslice.analysis.comparison import compare_held_out
from thinslice.analysis.lens import confounds, lens
from thinslice.analysis.metrics import mean_r
from thinslice.analysis.projections import against_people, against_raters
from thinslice.analysis.reliability import halvings
from thinslice.corpus.clips import Trait
from thinslice.corpus.reading import read_corpus
from thinslice.features.cues import CUES
from thinslice.reports.comparison import describe
from thinslice.reports.methods import command_line
from thinslice.reports.report import Context, write_report


def with_noise_for_cues(seed, **options):
    held = simulated(seed, **options)
    held.cues = dict(
        zip(
            CUES,
            np.random.default_rng(seed + 1000).normal(size=(len(CUES), held.corpus.people.max() + 1))[
                :, held.corpus.people
            ],
            strict=True,
        )
    )
    return held


def test_chance_makes_few_findings_among_the_many_tests():
    tables = [with_noise_for_cues(seed, people=100, traits=3) for seed in range(40)]
    cues = [any(own.low * own.high > 0 for pair in lens(held).cues.values() for own in pair) for held in tables]
    groups = [any(own.alone.low > 0 for own in confounds(held).values()) for held in tables]
    assert sum(cues) <= 5 and sum(groups) <= 4


def test_a_planted_cue_confound_and_self_report_are_found_and_saved(tmp_path):
    held = with_noise_for_cues(0, people=300, traits=2, label_gap=1.5, score_gap=1.5)
    labels, lot = held.corpus.labels, np.array(held.corpus.groups["lot"], float)
    held.corpus.traits[1] = Trait("t1", r"50% \input{x}_")
    held.cues["pitch_hz"] = 150 + 300 * held.scores[:, 0] + 20 * held.cues["pitch_hz"]
    held.corpus.covariates = {
        "self_t0": labels[:, 0] + 0.2 * held.cues.pop("smiling"),
        "age": held.cues.pop("speech_rate"),
    }
    verdict = " ".join(write_report(str(tmp_path), held, Context("", {}))["verdict"])
    assert "strongest cue is pitch, which goes with t0" in verdict and re.search(
        r"lot.* alone gives? r 0\.[56]", verdict
    )
    tables = {path.stem: pandas.read_csv(path) for path in tmp_path.glob("tidy/*.csv")}
    assert all(re.fullmatch("[a-z][a-z0-9_]*", title) for table in tables.values() for title in table)
    expected = np.corrcoef([held.cues["pitch_hz"], labels[:, 0], held.scores[:, 0]])[0, 1:]
    assert tables["lens"].loc[0, ["raters_r", "model_r"]].tolist() == pytest.approx(expected, abs=1e-5)
    assert tables["cues"]["share_of_the_model_explained"][0] == pytest.approx(expected[1] ** 2, abs=0.03)
    within = [
        own[:, 0] - np.array([own[lot == n, 0].mean() for n in (0, 1)])[lot.astype(int)]
        for own in (labels, held.scores)
    ]
    assert tables["confounds"]["with_it_held_constant"][0] == pytest.approx(np.corrcoef(within)[0, 1], abs=1e-5)
    assert set(tables["confounds"]["column"]) == {"lot", "other", "age", "all together"}
    assert list(tables["self_reports"]["trait"]) == ["t0"] and tables["self_reports"]["raters_r_low"][0] > 0.3
    assert {"fold", "group_lot", "pitch_hz"} < set(pandas.read_csv(tmp_path / "predictions.csv"))
    assert r"50\% \textbackslash{}input\{x\}\_ &" in (tmp_path / "latex/metrics.tex").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_doubling_the_raters_gives_what_was_projected(seed):
    held, random = simulated(seed, people=400, traits=2), np.random.default_rng(seed)
    ratings = held.corpus.labels[:, None] + random.normal(0, 0.2, (len(held.ids), 8, 2))
    held.corpus.ratings, held.corpus.labels = (
        [dict(zip("abcd", own, strict=False)) for own in ratings],
        ratings[:, :4].mean(1),
    )
    held.halvings = halvings(held.corpus.ratings)
    reliability, r = against_raters(held)
    assert r.sizes == [1, 2, 4, 8] and r.values.value[-1] == pytest.approx(
        mean_r(held.scores, ratings.mean(1)), abs=0.025
    )
    assert reliability.values.value[-1] == pytest.approx(0.0116 / (0.0116 + 0.04 / 8), abs=0.05)
    assert all(own.check.value == pytest.approx(own.checked.value, abs=0.04) for own in (reliability, r))


def test_a_power_law_of_people_is_carried_on():
    held = simulated(0, people=2000, traits=1)
    truth, noise = (
        held.corpus.labels - 0.5,
        np.random.default_rng(1).normal(0, held.corpus.labels.std(), held.scores.shape),
    )
    wanted = 0.7 - 0.3 * 2 ** -(np.arange(5) / 2)
    *held.curve, held.probe = (0.5 + r * truth + (1 - r**2) ** 0.5 * noise for r in wanted[:4])
    held.people_trained_on = 80
    curve = against_people(held)
    assert curve.sizes == [10, 20, 40, 80, 160] and curve.values.value == pytest.approx(wanted, abs=0.02)
    assert curve.check.value == pytest.approx(curve.checked.value, abs=0.005)


def test_models_are_compared_on_the_clean_clips_that_they_share():
    good, worse, same = (simulated(0, people=100) for _ in range(3))
    worse.scores[:] += np.random.default_rng(0).normal(0, 0.05, worse.scores.shape)
    same.leaks = {"a leak": np.arange(len(same.ids)) < 10}
    same.scores[:10] = 0
    result = describe(compare_held_out({"a": good, "b": worse, "c": same}))
    assert result["clips"] == len(good.ids) - 10 and "b is worse than a" in result["verdict"][0]
    assert "c is not measurably different" in result["verdict"][1]
    gain = mean_r(worse.scores[10:], good.corpus.labels[10:]) - mean_r(good.scores[10:], good.corpus.labels[10:])
    assert result["differences"][5]["difference"] == pytest.approx(gain)
    worse.ids = [f"other {own}" for own in worse.ids]
    with pytest.raises(InputError, match="--corpus"):
        compare_held_out({"a": good, "b": worse})


def test_the_command_names_neither_folders_nor_raters():
    relative = {"people": "ada/p.csv", "config": "ada/r.yaml", "order": None, "set": {"l2": 0.00012345678}}
    assert command_line("train", "t.csv", relative).endswith("--people p.csv --config r.yaml --set l2=0.00012345678")
    options = {"set": {"face_model": "/home/ada/yunet.onnx", "epochs": 0}, "folds": None, "scale": (1.0, 5.0)}
    options |= {"without_raters": ["Maria"], "order": [["a", "b"], ["c", "d e"]], "keep_offsets": True, "traits": []}
    assert command_line("train", "/home/ada/t.csv", options) == (
        "thinslice train t.csv --set face_model=yunet.onnx --set epochs=0 --scale 1,5 --without-raters RATERS "
        "--order a,b --order 'c,d e' --keep-offsets"
    )


def test_one_shared_trait_has_the_interval_of_the_mean():
    one, three = simulated(0, 12, 1), simulated(0, 12, 3)
    result = describe(compare_held_out({"a": one, "b": three}))
    trait, mean = result["differences"]
    assert (trait["low"], trait["high"]) == pytest.approx((mean["low"], mean["high"]))
    assert "left out" in " ".join(result["verdict"])


@pytest.mark.parametrize(("people", "is_group"), [(42, False), (400, True)])
def test_a_number_that_few_people_share_makes_no_groups(people, is_group):
    rows = [{"file": f"{n}.wav", "person": f"p{n}", "openness": n / people, "age": 20 + n % 19} for n in range(people)]
    corpus = read_corpus(pandas.DataFrame(rows))
    assert "age" in corpus.covariates and ("age" in corpus.groups) == is_group
