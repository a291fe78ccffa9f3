"""The rated person through the commands, with the trained model and generated people."""

import io

import numpy as np
import pandas
import pytest
from people import ANNA, BEN, interview, tone, wav
from support import CASCADE, cli, rows_of, speech, write_csv

import thinslice
from thinslice.learners.ridge_solver import fit_ridges
from thinslice.models.linear import LinearModel

GRAM = {"config": "paper-gram", "set": CASCADE}


@pytest.fixture
def talk(tmp_path):
    return wav(tmp_path, interview([(BEN, 3), (ANNA, 5), (BEN, 3), (ANNA, 5)]).sum(0))


def test_a_score_is_that_of_the_persons_own_speech(model, talk, tmp_path):
    alone = np.concatenate([speech(5, 1, **ANNA), tone(0.1), speech(5, 3, **ANNA)])
    padded = 0.1 * np.concatenate([tone(20), alone, tone(5)])
    table = model.predict([wav(tmp_path, alone), wav(tmp_path, padded), talk])
    np.testing.assert_allclose(table["extraversion"], table["extraversion"][0], atol=0.02)
    np.testing.assert_allclose(table["seconds_scored"], 10, atol=0.4)
    assert model.predict(talk, speaks_at=1)["extraversion"][0] < table["extraversion"][0] - 0.2


def test_each_persons_row_can_be_pasted_into_a_table(model, talk, home, tmp_path):
    table = write_csv(tmp_path / "t.csv", [{"file": talk, "person": "Anna", "site": "A"}])
    rows = pandas.read_csv(io.StringIO(cli("predict", table, "--each-person", "--model", "joint/1", "--home", home)[1]))
    assert (
        sorted(rows["seconds_scored"].round()) == [6, 10] and list(rows["site"]) == ["A", "A"] and "person" not in rows
    )
    again = model.predict(rows, each_person=True)
    np.testing.assert_allclose(again["extraversion"], rows["extraversion"], atol=1e-5)
    named = cli("predict", talk, "--speaks-at", f"0:{rows['speaks_at'][1]}", "--model", "joint/1", "--home", home)[1]
    assert pandas.read_csv(io.StringIO(named))["extraversion"][0] == rows["extraversion"][1]


@pytest.mark.parametrize("time", ["soon", -1, True, [3], float("nan")])
def test_a_speaks_at_that_is_no_time_is_refused(model, talk, time):
    with pytest.raises(thinslice.InputError, match="speaks_at: "):
        model.predict(talk, speaks_at=time)


def test_a_toss_up_gets_no_number_even_with_a_transcript(model, tmp_path):
    path = wav(tmp_path, interview([(BEN, 4), (ANNA, 4)]).sum(0))
    (row,) = model.predict(pandas.DataFrame({"file": [path], "transcript": "I like opera."})).to_dict("records")
    assert np.isnan(row["openness"]) and row["problem"].count("speaks_at=") == 2


def test_a_noisy_voice_is_scored_although_no_words_are_heard(model, tmp_path):
    voice = speech(5, 1)
    noise = np.random.default_rng(0).normal(0, voice.std() * 10 ** (-17 / 20), len(voice))
    [row] = model.predict([wav(tmp_path, voice + noise)]).to_dict("records")
    assert not row["problem"] and 0 <= row["speaks_at"] <= 5


def test_a_short_clip_gets_a_wider_interval(model, tmp_path):
    rows = {"file": wav(tmp_path, speech(2.5)), "transcript": "I like opera.", "end": [2.5, 1.0]}
    whole, second = (table := model.predict(pandas.DataFrame(rows)))["neuroticism_high"] - table["neuroticism_low"]
    assert second > 1.05 * whole


def test_preprocess_says_whom_it_took_and_finds_the_voices_once(talk, tmp_path):
    rows = [{"file": talk, "person": "<b>Anna", "speaks_at": ""}, {"file": talk, "person": "Ben", "speaks_at": "0:01"}]
    result = thinslice.preprocess(write_csv(tmp_path / "t.csv", rows), home=tmp_path / "home", **GRAM)
    assert list(pandas.read_csv(result["list"])["seconds"].round()) == [10, 6] and len(result["several_voices"]) == 2
    with open(result["contact_sheet"]) as page:
        text = page.read()
    assert text.count("2 people speak: took the one who speaks at") == 2 and "<b>Anna" not in text
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "home").glob("features/voices-*/*")}
    levels = thinslice.preprocess(
        tmp_path / "t.csv", config="paper-gram", set={"keep_level": True}, home=tmp_path / "home"
    )
    assert levels["computed"] == 2 and len(pandas.read_parquet(levels["features"]["voices"])) == 1
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "home").glob("features/voices-*/*")}


def test_a_speaks_at_outside_its_passage_is_refused(corpus, tmp_path):
    rows = [rows_of(corpus)[0] | {"start": 60, "end": 90, "speaks_at": 5}]
    assert "outside the passage" in thinslice.check(write_csv(tmp_path / "t.csv", rows))["errors"][0]


def test_a_misspelt_speaks_at_is_refused(corpus, tmp_path):
    errors = thinslice.check(write_csv(tmp_path / "t.csv", [rows_of(corpus)[0] | {"Speak at": 1}]))["errors"]
    assert "'Speak at' seems to be a misspelt `speaks_at`" in errors[0]


def test_ridge_regression_learns_to_ignore_what_degraded_copies_change():
    random = np.random.default_rng(0)
    summaries, weights, nuisance = random.normal(size=(200, 40)), random.normal(size=40), random.normal(size=40)
    labels, shifts = 0.5 + 0.01 * summaries @ weights[:, None], []
    for pairs in (
        np.empty(0),
        np.stack([summaries[:20], summaries[:20] + random.uniform(1, 2, (20, 1)) * nuisance], 1),
    ):
        ridge = LinearModel({"audio": 40}, 1)
        (left_out,) = fit_ridges(
            [ridge], lambda name: summaries, lambda name, own=pairs: own, [labels], np.arange(200), np.ones(200)
        )
        clean, degraded = ridge([{"audio": own} for own in (summaries[0], summaries[0] + nuisance)])
        shifts.append(abs(float(clean - degraded)))
        assert np.corrcoef(left_out[:, 0], labels[:, 0])[0, 1] > 0.9 and abs(float(clean) - labels[0, 0]) < 0.03
    assert shifts[1] < 0.3 * shifts[0]
