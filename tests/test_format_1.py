"""A home that release 0.1.0 made of generated clips opens whole. `fixtures/make_format_1.py` says what it holds."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import mlflow
import pandas
import pytest
import torch
from support import cli, traces

import thinslice
from thinslice.models.hardware import best_device, has_fast_bf16
from thinslice.scoring.migration import from_format_2
from thinslice.store.shards import read_rows

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = json.loads((FIXTURES / "format-1.json").read_text())
# Frozen encoders run in bf16 where the hardware has it, and its rounding differs between kinds of processor.
TOLERANCE = 0.005 if has_fast_bf16(best_device()) == EXPECTED["bf16"] and not torch.cuda.is_available() else 0.03
AS_RELEASED = {"find_person": False}
ROW = '<tr class=" small">\n<td>{}</td><td>generated-003@example.org</td><td>openness</td><td>1</td><td>yes</td></tr>'


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "old")


def versions(home):
    return json.loads(cli("models", "--json", "--home", home)[1])["versions"]


def assert_scores(table, rows):
    expected = pandas.DataFrame(rows).select_dtypes("number")
    pandas.testing.assert_frame_equal(table[expected.columns].astype(float), expected, atol=TOLERANCE, rtol=0)


def test_every_version_and_alias_is_listed_and_is_rebuilt_without_the_registry(old):
    assert versions(old / "home") == EXPECTED["versions"]
    (old / "home/mlflow.db").unlink()
    for rebuilt, row in zip(versions(old / "home"), EXPECTED["versions"], strict=True):
        assert rebuilt | {"created": 0, "run_id": ""} == row | {"created": 0, "run_id": ""}
    assert thinslice.load("paper-gram@paper", home=old / "home").name == "paper-gram/2"


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_each_model_scores_as_it_did(old, name):
    model = thinslice.load(name, home=old / "home")
    assert_scores(model.predict(old / "new/demo.csv"), EXPECTED["scores"][name])
    if rows := EXPECTED["human_correlations"].get(name):
        assert_scores(model.predict(old / "new/demo.csv", human_correlations=True), rows)


def test_a_model_says_once_that_training_again_makes_it_robust_and_takes_no_speaks_at(old, capsys):
    model = thinslice.load("paper-gram", home=old / "home")
    table = model.predict(pandas.DataFrame({"file": next((old / "new/clips").iterdir()), "speaks_at": [None, 1]}))
    assert capsys.readouterr().err.count("Training it again makes it robust") == 1
    assert table["problem"][0] == "" and "it has a speaks_at, but a model of" in table["problem"][1]
    with pytest.raises(thinslice.InputError, match="cannot tell people apart"):
        model.predict(old / "new/clips", each_person=True)


def test_mlflow_loads_a_model_and_the_sweeps_trials(old, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow puts the model's own copy of thinslice in front
    uri = json.loads(cli("models", "--json", "--home", old / "home")[1])["registry"]
    client = mlflow.MlflowClient(uri, uri)
    model = mlflow.pyfunc.load_model(client.get_model_version_download_uri("swept", "1"))
    recordings = [path.read_bytes() for path in sorted((old / "new/clips").iterdir())]
    assert_scores(model.predict(pandas.DataFrame({"recording": recordings})), EXPECTED["scores"]["swept/1"])
    winner = client.get_run(client.get_model_version("swept", "1").run_id)
    trials = client.search_runs([winner.info.experiment_id], f"tags.`mlflow.parentRunId`='{winner.data.tags['sweep']}'")
    assert len(trials) == len(EXPECTED["sweep"]["trials"])


def test_every_shard_is_read_and_the_forgotten_person_stays_out(old):
    folders = list((old / "home/features").iterdir())
    assert len(folders) == 8
    for folder in folders:
        rows = [row for shard in folder.glob("*.parquet") for row in read_rows(str(shard)).values()]
        assert len(rows) == 25 and all(row.values is not None or row.images or row.text for row in rows)
    result = thinslice.preprocess(old / "corpus/demo.csv", config="paper-gram", set=AS_RELEASED, home=old / "home")
    assert (result["clips"], result["computed"]) == (25, 0)


def test_the_interrupted_run_goes_on(old, capsys):
    run = EXPECTED["interrupted"]
    result = thinslice.train(
        old / "corpus/demo.csv", config="paper-gram", set=run["set"] | AS_RELEASED, home=old / "home"
    )
    assert "goes on from its last checkpoint" in capsys.readouterr().err
    assert result["mean_r"] == pytest.approx(run["mean_r"], abs=0.05)


def test_the_sweep_is_not_run_again(old, capsys):
    sweep = EXPECTED["sweep"]
    result = thinslice.tune(
        old / "corpus/demo.csv", config="gram", set=sweep["set"] | AS_RELEASED, name="swept", home=old / "home"
    )
    assert (result["model"], result["trials"]) == ("swept/1", sweep["trials"])
    assert "Trying recipes" not in capsys.readouterr().err


def test_a_recipe_starts_from_the_pretrained_encoder(old):
    changes = EXPECTED["pretrained"] | {"modalities": "audio", "audio.start_from": "ears", "epochs": 1}
    result = thinslice.train(old / "corpus/demo.csv", config="paper-joint", set=changes, home=old / "home")
    assert result["clips"] == 25


def test_forget_reaches_what_the_release_stored(old):
    report = next(old.glob("home/runs/*/report/groups.csv")).parent
    for name, group in (("groups.csv", "{},generated-003@example.org,openness,1,True\r\n"), ("report.html", ROW)):
        with open(report / name, "a") as file:  # as the release reported a group of one person
            file.write(group.format("email"))
    for path in old.glob("home/runs/*/report/predictions.csv"):  # as a spreadsheet saves it
        path.write_text(path.read_text().replace(",", ";"))
    result = thinslice.forget("generated-003", home=old / "home")
    assert result["files"] == ["clips/generated-003-0.mp4"] and len(result["feature_rows"]) == 8
    assert result["models"] == ["accurate/1", "ears/1", "joint/1"] and traces(old / "home", ["generated-003"]) == []


def test_earlier_models_take_no_shortcuts():
    kinds = "audio_states", "transcript", "text_states"
    migrated = from_format_2({"spec": {"extractors": {kind: {"kind": kind} for kind in kinds}}})
    assert [own["quick"] for own in migrated["spec"]["extractors"].values()] == [False] * 3
