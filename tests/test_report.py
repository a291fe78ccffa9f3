"""The report, and `evaluate`."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas
import pytest
from support import (
    SMALL,
    TINY_GRAM,
    cli,
    generate,
    read_csv,
    rows_of,
    speech,
    stills,
    train_here,
    write_csv,
    write_media,
)

import thinslice
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.reliability import halvings
from thinslice.corpus.clips import Clip, Corpus, Trait
from thinslice.demo.media import Looks
from thinslice.reports.report import Context, write_report


def table(result, name):
    return pandas.read_csv(Path(result["report"]).with_name(f"{name}.csv"))


def test_the_report_stands_alone_and_has_every_held_out_clip(trained):
    page = Path(trained["report"]).read_text()
    assert (
        page.count("data:image/svg+xml") > 25
        and "http" not in page.replace("http-equiv", "")
        and "generated-0" not in page
    )
    assert "agrees strongly" in trained["verdict"][0] and "Local Law 144" in page
    assert table(trained, "predictions")["file"].nunique() == 100
    assert set(table(trained, "baselines")["baseline"]) == {"training mean", "probe"}
    assert 0.85 < table(trained, "intervals")["coverage"].iloc[-1] < 0.97
    assert (table(trained, "modalities")["r added low"] > 0).all()


def test_planted_leaks_are_caught_and_the_users_split_is_kept(trained, corpus, home, tmp_path):
    rows = [row | {"split": "test" if n >= 80 or n in (1, 3, 5) else "train"} for n, row in enumerate(rows_of(corpus))]
    rows.append(rows[10] | {"file": shutil.copy(rows[10]["file"], tmp_path), "person": "a twin", "split": "Test"})
    result = train_here(write_csv(tmp_path / "t.csv", rows), home, "paper-gram", TINY_GRAM, name="leaky")
    assert "3 clips with a person on both sides and 1 clip with the same sound or pictures" in result["verdict"][
        -1
    ] + str(result["verdict"])
    assert list(table(result, "leaks")["clips"]) == [24, 20, 3, 1]


def made_up(tmp_path, bias, group="site", has_people=True):
    random = np.random.default_rng(0)
    labels = random.normal(0.5, 0.1, (400, 1))
    ratings = [
        {
            rater: row + offset + random.normal(0, 0.1, 1)
            for rater, offset in zip("abcd", (-0.1, 0, 0, 0.1), strict=True)
        }
        for row in labels
    ]
    rated = np.array([np.mean(list(given.values()), axis=0) for given in ratings])
    groups = ["A"] * 195 + ["B"] * 195 + ["<script>C"] * 10
    clips = [Clip(str(n), f"={n}.mp4", person=f"@{n}" if has_people else "") for n in range(400)]
    corpus = Corpus("", clips, [Trait("warmth", "<b>$warmth$")], ratings, rated, {group: groups}, has_people)
    scores = labels - bias * (np.array(groups) == "B")[:, None]
    held = HeldOut(
        corpus,
        list(map(str, range(400))),
        ["audio"] * 400,
        ["en", "fr"] * 200,
        {"audio": scores},
        np.full((400, 1), 0.5),
    )
    held.halvings = halvings(ratings)
    held.refitted = [held.scores] * len(held.halvings)
    return write_report(str(tmp_path), held, Context("<i>title", {}))


def test_too_few_people_get_no_row_of_their_own_and_no_comparison(tmp_path):
    labels = np.random.default_rng(0).random((6, 1))
    clips, ratings = [Clip(str(n), person=str(n)) for n in range(6)], [{"": row} for row in labels]
    corpus = Corpus("", clips, [Trait("warmth", "warmth")], ratings, labels, {"site": list("AAAAAB")}, True)
    held = HeldOut(corpus, list("012345"), ["audio"] * 6, ["en"] * 6, {"audio": labels**2}, np.full((6, 1), 0.5))
    result = write_report(str(tmp_path), held, Context("few", {}))
    assert list(table(result, "groups")["group"]) == ["A"]
    assert any("too few people to compare" in line for line in result["verdict"])


def test_a_planted_bias_is_caught_and_none_is_made_up(tmp_path):
    biased, fair = made_up(tmp_path / "biased", 0.1), made_up(tmp_path / "fair", 0.0)
    assert "the group B has an impact ratio" in biased["verdict"][-1] and "a wider gap" in biased["verdict"][-1]
    assert not any("differ by site" in line for line in fair["verdict"])
    groups = table(biased, "groups").set_index("group")
    assert list(groups["small"]) == [True, False, False, False, False] and set(groups["column"]) == {"site", "language"}
    assert groups["model's impact ratio"]["B"] < 0.5 < 0.8 < groups["raters' impact ratio"]["B"]


def test_a_perfect_model_reaches_the_ceiling_and_beats_half_the_raters(tmp_path):
    result = made_up(tmp_path, 0.0, has_people=False)
    raters = table(result, "raters").iloc[0]
    assert raters["ceiling"] == pytest.approx(0.8**0.5, abs=0.02) == pytest.approx(result["mean_r"], abs=0.03)
    assert (raters["raters' r"], raters["model's r"]) == pytest.approx((2 / 3, (2 / 3) ** 0.5), abs=0.04)
    assert any("unknown" in line for line in result["verdict"])


def test_users_text_stays_text(tmp_path):
    result = made_up(tmp_path, 0.1, group="<img src=x>")
    assert not any(tag in Path(result["report"]).read_text() for tag in ("<script", "<b>", "<i>", "<img src=x"))
    assert list(read_csv(tmp_path / "predictions.csv")[0].values())[:2] == ["./=0.mp4", "'@0"]


def test_evaluate_matches_traits_by_name_and_leaves_out_training_files(trained, corpus, home, tmp_path):
    fresh = rows_of(generate(str(tmp_path), people=12, clips=1, seconds=2.5, seed=1))
    rows = [
        {"file": row["file"], "person": f"other {n}", "transcript": row["transcript"], "interview": n % 5 + 1}
        | {name: 1 + 4 * float(row[name.lower()]) for name in ("Openness", "EXTRAVERSION")}
        for n, row in enumerate(fresh + rows_of(corpus)[:5])
    ]
    status, out, err = cli(
        "evaluate", write_csv(tmp_path / "t.csv", rows), "--model", "joint", "--scale", "1,5", "--home", home, "--json"
    )
    result = json.loads(out)
    assert (status, result["model"], result["clips"], result["left_out"]) == (
        0,
        "joint/1",
        12,
        5,
    ) and "Using joint/1" in err
    assert list(result["metrics"]) == ["EXTRAVERSION", "Openness", "mean"] and result["mean_r"] > 0.8
    assert table(result, "predictions")["Openness"].between(1, 5).all()
    assert cli("evaluate", corpus, "--model", "joint", "--home", home)[0] == 2


@pytest.mark.slow
def test_evaluate_refuses_before_preprocessing_and_logs_anew_for_other_transcripts(trained, corpus, home, tmp_path):
    rows = [row | {"end": 2} for row in rows_of(corpus)[:4]]
    status, _, err = cli("evaluate", write_csv(tmp_path / "t.csv", rows), "--model", "joint", "--home", home)
    assert status == 2 and "Only 0 labelled clips" in err and "Preprocessing" not in err

    rows = rows_of(generate(str(tmp_path), people=6, clips=1, seconds=2.5, seed=2))
    swapped = [row | {"transcript": other["transcript"]} for row, other in zip(rows, rows[::-1], strict=True)]
    results = [
        thinslice.evaluate(write_csv(tmp_path / "t.csv", own), model="joint", home=home) for own in (rows, swapped)
    ]
    client = mlflow.MlflowClient(trained["registry"], trained["registry"])
    logged = [client.get_run(result["run_id"]).data.metrics["r/mean"] for result in results]
    assert logged == [result["mean_r"] for result in results] and logged[0] != logged[1]


def test_one_sound_track_on_both_sides_is_a_leak_and_calibrates_nothing(corpus, home, tmp_path):
    rows = [row | {"split": "test" if n >= 50 else "train", "audio": ""} for n, row in enumerate(rows_of(corpus))]
    rows[50]["audio"] = rows[0]["file"]
    for n, looks in ((1, Looks()), (52, Looks(smile=1))):
        rows[n]["file"] = write_media(tmp_path / f"{n}.mp4", stills(looks=looks), [speech()])
    result = train_here(write_csv(tmp_path / "t.csv", rows), home, "paper-gram", TINY_GRAM | {"refit": False})
    leaked = table(result, "predictions").dropna(subset="leak")
    assert sorted(leaked["file"]) == sorted(rows[n]["file"] for n in (50, 52))
    data = thinslice.load(result["model"], home=home).manifest.data
    assert f"It was fitted on {data.people - data.unfitted_people} of them" in Path(result["report"]).read_text()
    assert data.people == 25 > data.unfitted_people > 0


def test_the_raters_are_compared_with_a_model_that_never_learnt_from_the_reference_half(
    trained, corpus, home, tmp_path
):
    """Each rater has a taste of their own, and they share none, so a fair model can know nothing of the other."""
    tastes = {"a": "extraversion", "b": "neuroticism"}
    rows = [
        {"file": row["file"], "person": row["person"], "rater": rater, "interview": row[trait]}
        for row in rows_of(corpus)
        for rater, trait in tastes.items()
    ]
    result = train_here(write_csv(tmp_path / "t.csv", rows), home, changes=SMALL | {"modalities": "audio", "epochs": 0})
    assert result["mean_r"] > 0.8 and abs(table(result, "raters")["model's r"][0]) < 0.3
    verdict = " ".join(result["verdict"])
    assert "mostly noise: interview (ICC" in verdict and "is not measurably different from that" in verdict
