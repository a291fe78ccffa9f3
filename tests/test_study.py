"""The manual's worked study, and yes or no from table to score, on the generated corpus."""

import re
import shlex
import shutil
from pathlib import Path

import exports
import numpy as np
import pandas
import pytest
from support import ROOT, SMALL, cli, rows_of, settings, train_here

import thinslice

TRAITS = ["extraversion", "agreeableness", "conscientiousness", "neuroticism", "openness"]


@pytest.mark.slow
def test_the_worked_study_runs_as_written(trained, corpus, home, tmp_path, monkeypatch):
    random, rows = np.random.default_rng(0), rows_of(corpus)[:48:2]
    names = ["anna", *(row["person"] for row in rows[1:])]
    (tmp_path / "interviews").mkdir()
    for name, row in zip(names, rows, strict=True):
        shutil.copy(row["file"], tmp_path / f"interviews/{name}.mp4")
    truth = np.tile([[float(row[trait]) for trait in TRAITS] for row in rows], 2)
    keyed = (5 * (truth + random.normal(0, 0.1, (4, *truth.shape)))).astype(int).clip(0, 4)
    monkeypatch.setattr(exports, "clip", lambda number: f"{names[number]}.mp4")
    monkeypatch.chdir(tmp_path)
    answers = np.where(np.isin(np.arange(1, 11), (1, 3, 4, 5, 7)), 4 - keyed, keyed)
    pandas.DataFrame(exports.qualtrics_loop(answers, np.random.default_rng(1))).to_csv(
        "survey.csv", header=False, index=False
    )
    people = [
        {"file": f"interviews/{own}.mp4", "person": own, "gender": "FM"[n % 2], "age": 20 + n}
        for n, own in enumerate(names)
    ]
    pandas.DataFrame(people).to_csv("people.csv", index=False)
    commands, outputs = re.findall(r"^thinslice (.*)", (ROOT / "docs/study.md").read_text(), re.MULTILINE), {}
    for command in map(shlex.split, commands):
        small = settings(SMALL) if command[0] in ("preprocess", "train", "export") else []
        status, outputs[command[0]], err = cli(*command, *small, "--home", tmp_path / "home")
        assert status == 0, err
    assert "24 clips, 24 people, 4 raters" in outputs["check"] and "study/1 is" in outputs["compare"]
    assert "pitch_hz" in Path("cues.csv").read_text() and 'src="./interviews/anna.mp4"' in Path("anna.html").read_text()
    sent = shutil.copytree(next(tmp_path.glob("home/models/study/*")), tmp_path / "sent")
    assert cli("predict", "interviews/anna.mp4", "--model", f"./{sent.name}", "--home", tmp_path / "theirs")[0] == 0


def test_yes_or_no_gives_probabilities_whose_parts_add_up(trained, corpus, home):
    table = pandas.DataFrame(rows_of(corpus))
    table = table[["file", "person"]].assign(Hired=np.where(table["extraversion"].astype(float) > 0.6, "Yes", "No"))
    result = train_here(table, home, changes=SMALL | {"modalities": "audio"}, traits="hired", name="hired")
    assert result["metrics"]["Hired"]["AUC"] > 0.9 and "commoner answer" in result["verdict"][1]
    some = table.groupby("Hired").head(4)
    scores = thinslice.load("hired", home=home).predict(some[["file"]])
    assert scores["Hired"].between(0, 1).all() and scores["Hired_low"].isna().all()
    means = scores["Hired"].groupby(some["Hired"]).mean()
    assert means["No"] < 0.5 < means["Yes"]
    parts = thinslice.explain(some["file"].iloc[0], model="hired", home=home)["traits"]["Hired"]
    assert parts["training_mean"] + parts["modalities"]["audio"] == pytest.approx(scores["Hired"].iloc[0])
