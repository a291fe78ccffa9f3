"""Several extractors for a modality, their keys, and the manual's own examples of a new extractor and learner."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas
import pytest
from support import ROOT, SMALL, features, rows_of, settings, speech, write_csv, write_media

import thinslice
from thinslice.config.recipe import load_recipe
from thinslice.config.sweep import features_of, load_sweep
from thinslice.features.catalog import resolve

AUDIO = SMALL | {"modalities": "audio", "epochs": 0, "folds": 0}


def test_two_extractors_of_one_modality_are_stored_learnt_and_scored(corpus, tmp_path):
    short = {"kind": "audio_states", "encoder": "openai/whisper-tiny", "window_seconds": 1, "depth": 1}
    changes = AUDIO | {"audio.window_seconds": 2, "extractors": {"short": short}, "epochs": 1, "refit": False}
    result = thinslice.train(pandas.DataFrame(rows_of(corpus)[:60]), set=changes, name="two", home=tmp_path)
    model = thinslice.load("two", home=tmp_path)
    assert {name: own.window_seconds for name, own in model.spec.extractors.items()} == {
        "audio": 2,
        "whole_clip": 30,
        "short": 1,
    }
    assert len(list(tmp_path.glob("features/audio_states-*"))) == 3 and result["metrics"]["extraversion"]["r"] > 0.6
    assert model.predict(rows_of(corpus)[-1]["file"]).loc[0, "problem"] == ""


def test_each_key_of_an_extractor_changes_its_folder_and_its_rows(tmp_path):
    path, seen = write_media(tmp_path / "a.mp4", sounds=[speech(6)]), set()
    for change in ({}, {"window_seconds": 2}, {"depth": 1}, {"std_every": 2}, {"max_steps": 2}, {"windows": "whole"}):
        extractor = resolve(load_recipe("joint", SMALL | {"audio": change}), ["audio"])["audio"]
        row = features(path, [extractor])["audio_states"]
        seen |= {extractor.folder, row.values.tobytes() + row.summary.tobytes()}
    assert len(seen) == 12


def test_a_sweep_reaches_an_extractors_keys(tmp_path):
    (tmp_path / "s.yaml").write_text("trials: 4\nspace: {audio.window_seconds: [2, 5], audio.layers: [0, 1]}")
    assert len(set(map(features_of, load_sweep(str(tmp_path / "s.yaml")).sample_recipes()))) == 2


@pytest.mark.slow
def test_the_manuals_extractor_and_learner_take_one_file_and_one_line_each(corpus, tmp_path):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    package = shutil.copytree(ROOT / "platform/thinslice", tmp_path / "platform/thinslice")
    manual = (ROOT / "docs/architecture.md").read_text()
    steps = re.findall(r"Write `(.+?)`.+?```python\n(.+?)```\s+Add `(.+?)` to the list in `(.+?)`", manual, re.DOTALL)
    for file, code, line, catalog in steps:
        (package / file).write_text(code)
        (package / catalog).write_text((package / catalog).read_text().replace("NAMES = (", f"NAMES = ({line}"))

    def run(*arguments):
        command = [sys.executable, "-m", "thinslice", *arguments, "--home", tmp_path / "home", "--json"]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(package.parent)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    table = write_csv(tmp_path / "t.csv", rows_of(corpus)[:40])
    level = AUDIO | {"extractors.level.kind": "loudness", "extractors.level.step_ms": 25, "epochs": 1}
    for changes, varies in ((level, True), (level | {"learner": "mean"}, False)):
        rows = run("predict", table, "--model", run("train", table, *settings(changes))["model"])["predictions"]
        assert (np.std([row["neuroticism"] for row in rows]) > 0.01) == varies
    assert len(steps) == 2 and list(tmp_path.glob("home/features/loudness-*"))
