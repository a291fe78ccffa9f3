"""`forget`, checked by searching every byte of the home."""

import io
import json
import pkgutil
import shutil
from pathlib import Path

import mlflow
import pandas
import pytest
from support import SMALL, TINY_GRAM, cli, read_csv, rows_of, traces, train_here, write_csv

import thinslice
from thinslice.features.extractor import Row
from thinslice.store.erasing import Erasure
from thinslice.store.people import Known, Person
from thinslice.store.shards import Entry, read_rows
from thinslice.workflows.models import models

GRAM = {"config": "paper-gram"}


def feature_bytes(home, keys):
    """A stretch of each of these rows' values."""
    rows = (row for shard in Path(home).glob("features/*/*.parquet") for row in read_rows(str(shard)).items())
    return [row.values.tobytes()[200:264] for key, row in rows if key in keys and row.values is not None]


def keys_of(result, file):
    rows = [row for row in read_csv(result["list"]) if file in row["file"]]
    return {cell for row in rows for column, cell in row.items() if column.endswith("_key")}


def clips_of(home, folders):
    return [clip for shard in Path(home).glob(f"{folders}/*.parquet") for clip in pandas.read_parquet(shard)["clip"]]


@pytest.mark.slow
def test_forget(trained, corpus, home, tmp_path, monkeypatch):
    own = shutil.copytree(home, tmp_path / "home", ignore=shutil.ignore_patterns("registries-used"))  # other tests'
    rows = feature_bytes(own, keys_of(thinslice.preprocess(corpus, set=SMALL, home=own), "generated-007"))
    transcripts = [row["transcript"] for row in read_csv(corpus) if row["person"] == "generated-007"]
    marks = [*rows, *transcripts, "generated-007"]

    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    status, out, err = cli("forget", "Generated-007", "--home", own)
    assert status == 0 and "2 rows of audio_states" in err and "clips/generated-007-1.mp4" in err
    assert "Nothing was deleted" in out and len(rows) >= 6 and all(traces(own, [mark]) for mark in marks)
    assert cli("forget", "nobody", "--yes", "--home", own)[0] == cli("forget", "generated-007", "--home", own)[0] == 2

    theirs, copied = set(clips_of(own, "features/audio_states-*")), set(clips_of(own, "features/copies-*"))
    status, out, _ = cli("forget", "generated-007", "--yes", "--home", own)
    theirs -= set(clips_of(own, "features/audio_states-*"))
    assert len(theirs) == 2 and set(clips_of(own, "features/copies-*")) == copied - theirs
    assert status == 0 and "joint/1" in out and traces(own, marks) == []
    assert all(Path(row["file"]).exists() for row in rows_of(corpus))
    assert thinslice.check(corpus, home=own)["people"] == 49
    renamed = write_csv(tmp_path / "t.csv", [row | {"person": f"{row['person']}x"} for row in rows_of(corpus)])
    for source in (corpus, renamed):
        result = thinslice.preprocess(source, set=SMALL, home=own)
        assert (result["clips"], result["computed"]) == (98, 0)
    assert traces(own, marks) == []
    assert thinslice.forget("generated-008", home=own)["clips"] == 2  # by their former name
    lesser = train_here(corpus, str(own), "joint", SMALL | {"heads": "hexaco", "epochs": 0, "folds": 0}, name="joint")
    assert not lesser["champion"] and "has since been forgotten" in lesser["champion_reason"]

    assert cli("forget", "generated-007", "--undo", "--home", own)[0] == 0
    assert thinslice.check(corpus, home=own)["people"] == 49


@pytest.fixture
def calls(corpus, tmp_path):
    """Ada and Bo side by side in one file, and Cy in a passage of another."""
    (tmp_path / "calls").mkdir()
    call, talk = (shutil.copy(rows_of(corpus)[n]["file"], tmp_path / f"calls/{n}-file.mp4") for n in (0, 2))
    return [
        {"file": call, "person": "Ada", "face_region": "left", "end": ""},
        {"file": call, "person": "Bo", "face_region": "right", "end": ""},
        {"file": talk, "person": "Cy", "face_region": "", "end": 2},
    ]


@pytest.mark.parametrize("find_person", [True, False])
def test_features_of_a_folder_and_of_a_shared_file_go_too(calls, tmp_path, find_person):
    gram = GRAM | {"set": {"find_person": find_person}}
    home, table = tmp_path / "home", write_csv(tmp_path / "t.csv", calls)
    listed = [thinslice.preprocess(source, home=home, **gram) for source in (table, tmp_path / "calls")]
    rows = {n: feature_bytes(home, keys_of(listed[0], f"{n}-file") | keys_of(listed[1], f"{n}-file")) for n in (0, 2)}
    assert list(map(len, rows.values())) == [3, 2]
    thinslice.forget("Cy", home=home)
    assert traces(home, [*rows[2], "2-file", ",Cy,"]) == [] != traces(home, rows[0])
    assert thinslice.preprocess(tmp_path / "calls", home=home, **gram)["clips"] == 1
    thinslice.forget("Bo", home=home)
    assert traces(home, [*rows[0], ",Bo,"]) == []
    assert [row["person"] for row in read_csv(thinslice.preprocess(table, home=home, **gram)["list"])] == ["Ada"]


def test_a_clip_that_was_filed_under_the_wrong_person_stays_with_its_owner(corpus, tmp_path):
    home, right = tmp_path / "home", rows_of(corpus)[:4]
    wrong = [row | {"person": "generated-000"} for row in right[:3]] + right[3:]
    for name, rows in (("first", wrong), ("corrected", right)):
        thinslice.preprocess(write_csv(tmp_path / f"{name}.csv", rows), home=home, **GRAM)
    result = thinslice.forget("generated-000", home=home)
    assert (result["files"], result["kept_files"]) == ([row["file"] for row in right[:2]], [right[2]["file"]])
    result = thinslice.preprocess(tmp_path / "corrected.csv", home=home, **GRAM)
    assert (result["clips"], result["computed"]) == (2, 0)


def test_an_address_is_no_group(corpus, home, tmp_path):
    rows = [row | {"email": f"{row['person']}@example.org"} for row in rows_of(corpus)[:60]]
    train_here(write_csv(tmp_path / "t.csv", rows), home, "paper-gram", TINY_GRAM | {"epochs": 1}, name="mail")
    assert traces(home, ["@example.org"]) == []


@pytest.mark.slow
def test_a_deleted_version_leaves_no_weights(corpus, home, tmp_path):
    own = tmp_path / "home"
    shutil.copytree(Path(home, "features"), own / "features") if Path(home, "features").exists() else None
    results = [
        train_here(corpus, str(own), "paper-gram", TINY_GRAM | {"epochs": epochs}, name="m") for epochs in (1, 2, 3)
    ]
    weights = [Path(result["bundle"], "weights.safetensors").read_bytes()[-3000:] for result in results]
    mlflow.MlflowClient(results[0]["registry"], results[0]["registry"]).delete_model_version("m", "2")
    status, _, err = cli("models", "--delete", "m/1", "--home", own)
    assert status == 0 and "m/2 was deleted in MLflow" in err and "m/1 is deleted" in err
    assert traces(own, weights[:2]) == [] != traces(own, weights[2:])
    assert cli("models", "--delete", "m", "--home", own)[0] == cli("models", "--delete", "m/9", "--home", own)[0] == 2

    again = train_here(corpus, str(own), "paper-gram", TINY_GRAM | {"epochs": 1}, name="m")
    assert [row["model"] for row in models(home=own)["versions"]] == ["m/3", again["model"]]
    shutil.rmtree(own / "models")
    assert json.loads(cli("forget", "generated-001", "--yes", "--json", "--home", own)[1])["models"] == ["m/3", "m/4"]


@pytest.mark.parametrize("step", ["runs.protocol.carry_out", "workflows.training.write_report"])
def test_forget_during_train_stops_it_with_a_message_and_leaves_nothing(corpus, tmp_path, monkeypatch, step):
    table, home = write_csv(tmp_path / "t.csv", rows_of(corpus)[:24]), tmp_path / "home"
    real = pkgutil.resolve_name(f"thinslice.{step}")

    def forgetting_first(*arguments):
        thinslice.forget("generated-003", home=home)
        return real(*arguments)

    monkeypatch.setattr(f"thinslice.{step}", forgetting_first)
    with pytest.raises(thinslice.Failure, match="forgotten while this ran"):
        thinslice.train(table, set=TINY_GRAM, home=home, **GRAM)
    assert traces(home, ["generated-003"]) == [] == list(home.glob("runs/*/work/*/*"))
    assert list(home.rglob("model.json")) == []


def test_altered_copies_of_a_clip_that_shares_a_row_go_too():
    log = {"anna": Known(keys={"call"}, number=1), "ben": Known(keys={"call"}, number=1), "eve": Known(keys={"own"})}
    erasure = Erasure.of(Person("mark", {"anna"}, set()), log)
    assert [erasure.has_row("a copy's key", Entry("", 0, clip, Row())) for clip in log] == [True, True, False]
