"""The Python functions: DataFrames as tables, and small work without Ray."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from support import ROOT, TINY_GRAM, cli, read_csv, rows_of, settings, write_csv

import thinslice
from thinslice.cluster import executor


def test_the_version_is_the_packages():
    assert f'version = "{thinslice.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_a_dataframe_is_read_as_its_file_is(corpus, monkeypatch):
    monkeypatch.chdir(Path(corpus).parent)
    frame = pandas.read_csv(corpus)
    sources = frame, frame.set_index("file").convert_dtypes(), corpus
    first, second, third = (thinslice.check(own) | {"reading": "names the table"} for own in sources)
    assert first == second == third
    assert "DataFrame, row 0, column 'openness'" in thinslice.check(frame.assign(openness=7))["errors"][0]


def test_answers_in_a_dataframe_are_scored_as_in_a_file(tmp_path):
    answers = pandas.DataFrame(
        np.random.default_rng(0).integers(1, 6, (20, 10)), columns=[f"Q{n}" for n in range(1, 11)]
    )
    answers = answers.mask(np.eye(20, 10, dtype=bool))
    answers.to_csv(tmp_path / "a.csv", index=False)
    ours, theirs = (
        pandas.DataFrame(thinslice.score(one, questionnaire="bfi10")["table"]) for one in (answers, tmp_path / "a.csv")
    )
    assert ours.shape == (20, 5) and ours.equals(theirs)


def test_predict_keeps_the_tables_other_columns(model, corpus, home, tmp_path):
    frame = pandas.DataFrame(rows_of(corpus)[:3])[["file", "transcript"]]
    frame = frame.assign(Code=["007", "=1", None], age=[31, -4, 59], openness=0.5, seen=pandas.Timestamp("2020-01-01"))
    table = model.predict(frame)
    assert list(table.columns[-6:]) == ["seconds_scored", "transcript", "Code", "age", "openness_input", "seen"]
    pandas.testing.assert_frame_equal(table[["age", "seen"]], frame[["age", "seen"]], check_dtype=False)
    assert table["age"].dtype.kind == "i" and table["Code"][0] == "007"
    again = model.predict(table.iloc[[2, 0, 0]])
    assert list(again.index) == [2, 0] and (again["openness_input"] == again["openness"]).all()
    assert (again["openness_input_input"] == 0.5).all()

    rows = [row | {"rater": rater} for row in frame.fillna("").to_dict("records") for rater in "ab"]
    assert (
        cli(
            "predict",
            write_csv(tmp_path / "t.csv", rows),
            "--model",
            "joint",
            "--home",
            home,
            "--out",
            tmp_path / "o.csv",
        )[0]
        == 0
    )
    saved = [(row["Code"], row["age"], row["rater"]) for row in read_csv(tmp_path / "o.csv")]
    assert saved == [("007", "31", ""), ("'=1", "-4", ""), ("", "59", "")]


def test_small_work_starts_no_ray(corpus, tmp_path):
    code = (
        "import sys; from thinslice.cli import main; status = main(); assert 'ray' not in sys.modules; sys.exit(status)"
    )
    arguments = [
        "train",
        write_csv(tmp_path / "t.csv", rows_of(corpus)[:30]),
        "--config",
        "paper-gram",
        "--home",
        tmp_path,
    ]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments, *settings(TINY_GRAM)], capture_output=True, text=True
    )
    assert done.returncode == 0 and "Registered t/1" in done.stdout, done.stderr


@pytest.mark.slow
def test_work_that_proves_slow_moves_to_ray_and_ends_the_same(corpus, tmp_path, monkeypatch, capsys):
    def weights(home, changes):
        result = thinslice.train(
            pandas.DataFrame(rows_of(corpus)[:30]), config="paper-gram", set=TINY_GRAM | changes, home=tmp_path / home
        )
        return Path(result["bundle"], "weights.safetensors").read_bytes()

    here = weights("here", {})
    assert "worker" not in capsys.readouterr().err
    monkeypatch.setattr(executor, "WARM_UP_SECONDS", 0)
    monkeypatch.setattr(executor, "WORTH_RAY_SECONDS", 1e-9)
    monkeypatch.setattr("thinslice.store.jobs.Job.cost", 0)
    assert weights("moved", {}) == here and "Training on 1 worker" in capsys.readouterr().err
