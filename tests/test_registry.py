"""Versions, the champion, and a registry that is moved, lost, shared or away."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import pytest
from servers import mlflow_server
from support import SMALL, TINY_JOINT, cli, free_port, is_listening, settings, spawn, train_here, wait_until

import thinslice
from thinslice.registry.connection import connect, every_page
from thinslice.registry.publishing import open_registry
from thinslice.store.home import Home
from thinslice.workflows.models import models

WEAK, STRONG = (SMALL | {"epochs": 0, "modalities": modalities} for modalities in ("text", "audio,face"))


def aliases(home, name):
    return {row["model"]: row["aliases"] for row in models(name, home=home)["versions"]}


def test_a_run_holds_its_recipe_curves_fingerprint_and_metrics(trained):
    client = mlflow.MlflowClient(trained["registry"], trained["registry"])
    run = client.get_run(trained["run_id"])
    assert run.data.params["audio.encoder"] == "openai/whisper-tiny" and len(run.data.params["data_fingerprint"]) == 24
    assert (
        run.data.metrics["r/openness"] == trained["metrics"]["openness"]["r"] > 0.7 < run.data.metrics["1-MAE/openness"]
    )
    assert len(client.get_metric_history(run.info.run_id, "validation_loss")) > 1
    artifacts = Path(run.info.artifact_uri)
    assert {"report.html", "predictions.csv", "heldout.parquet", "metrics.csv", "model"} <= set(os.listdir(artifacts))
    assert not [path for path in artifacts.rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]
    assert "thinslice" not in (artifacts / "model/requirements.txt").read_text()
    assert (artifacts / "model/code/thinslice/scoring/model.py").exists()


def test_a_strangers_model_in_the_registry_is_passed_over(trained, home):
    client = mlflow.MlflowClient(trained["registry"], trained["registry"])
    client.create_registered_model("someone's model")
    assert "joint/1" in [row["model"] for row in models(home=home)["versions"]]
    pages = every_page(client.search_registered_models, max_results=1)
    assert [model.name for model in pages] == [model.name for model in client.search_registered_models()]


@pytest.mark.slow
def test_a_rerun_starts_no_ray_and_makes_no_version(trained, corpus, home):
    code = (
        "import sys; from thinslice.cli import main; status = main(); assert 'ray' not in sys.modules; sys.exit(status)"
    )
    arguments = ["train", corpus, "--name", "joint", "--home", home, *settings(SMALL | {"epochs": 4})]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "Registered joint/1." in done.stdout and "Warning" not in done.stderr, done.stderr


def test_the_champion_moves_only_to_a_better_version(trained, corpus, home, tmp_path):
    def train(changes, table=corpus, name="contest"):
        return train_here(table, home, changes=changes, name=name)

    assert train(WEAK)["champion"] and train(STRONG)["champion"]
    assert train(STRONG, name="order")["champion"]
    worse = train(WEAK, name="order")
    assert not worse["champion"] and "thinslice models --champion order/2" in worse["champion_reason"]

    mlflow.MlflowClient(trained["registry"], trained["registry"]).set_registered_model_alias("contest", "champion", "1")
    assert not train(STRONG)["champion"] and thinslice.load("contest", home=home).name == "contest/1"
    assert cli("models", "--champion", "contest/2", "--home", home)[0] == 0
    assert aliases(home, "contest") == {"contest/1": [], "contest/2": ["champion"]}

    fewer = train(STRONG | {"heads": "big_five"})
    assert not fewer["champion"] and "cannot be compared" in fewer["champion_reason"]


@pytest.mark.slow
def test_a_side_run_that_ties_leaves_the_champion_that_learnt_from_everyone(trained, corpus, home):
    everyone, side = STRONG | {"heads": "big_five"}, STRONG | {"heads": "big_five", "folds": 0, "seed": 1}
    for name, order in (("first", (everyone, side)), ("second", (side, everyone))):
        reason = [train_here(corpus, home, changes=changes, name=name) for changes in order][-1]["champion_reason"]
        assert "50 of today's people" in reason and thinslice.load(name, home=home).manifest.data.people == 50


def test_a_second_pretrained_encoder_takes_the_alias(corpus, home):
    changes = TINY_JOINT | {"optimizer": "adam", "learning_rate": 1e-3}
    for epochs in (1, 2):
        result = thinslice.pretrain(corpus, modality="text", set=changes | {"epochs": epochs}, name="words", home=home)
    assert (result["version"], result["champion"]) == (2, True)


@pytest.mark.parametrize(
    "reference", ["joint", "joint@champion", "joint/1", "models:/joint/1", "models:/joint@champion", "runs:/{}/model"]
)
def test_ways_to_name_a_model(trained, home, reference):
    assert thinslice.load(reference.format(trained["run_id"]), home=home).name == "joint/1"


@pytest.mark.parametrize(
    ("reference", "message"),
    [("jiont", "Did you mean 'joint'"), ("joint/9", "no version 9"), ("joint@x", "no alias x"), ("a'b", "no model")],
)
def test_a_wrong_name_says_what_there_is(trained, home, reference, message):
    with pytest.raises(thinslice.InputError, match=message):
        thinslice.load(reference, home=home)


@pytest.mark.slow
def test_a_moved_home_and_a_lost_registry_keep_versions_and_aliases(trained, corpus, home, tmp_path):
    for changes in (WEAK, STRONG, STRONG | {"heads": "big_five"}):
        train_here(corpus, home, changes=changes, name="kept")
    client = mlflow.MlflowClient(trained["registry"], trained["registry"])
    client.delete_model_version("kept", "1")
    client.set_registered_model_alias("kept", "paper", "3")
    expected = {"kept/2": ["champion"], "kept/3": ["paper"]}
    assert aliases(home, "kept") == expected

    moved = shutil.copytree(home, tmp_path / "my moved home", ignore=shutil.ignore_patterns("features"))
    uri = models(home=moved)["registry"]
    assert aliases(moved, "kept") == expected
    assert mlflow.MlflowClient(uri, uri).get_model_version_download_uri("kept", "2").startswith(str(moved))

    shutil.copytree(Path(home, "models/kept"), tmp_path / "bare/models/kept")
    assert aliases(tmp_path / "bare", "kept") == expected


@pytest.fixture
def server(tmp_path):
    process = mlflow_server(tmp_path, port := free_port())
    yield f"http://someone:secret@127.0.0.1:{port}", lambda: process.start() and wait_until(lambda: is_listening(port))
    process.stop()


@pytest.mark.slow
def test_many_jobs_that_clash_on_a_servers_lock_take_turns(server, tmp_path, monkeypatch):
    uri, start = server
    start()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    steps = []

    def take_turns(job):
        with connect(Home(str(tmp_path))) as registry:
            for _ in range(5):
                with registry.locked():
                    steps.append(job)
                    registry.experiments()
                    steps.append(job)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take_turns, range(4)))
    assert len(steps) == 40 and steps[::2] == steps[1::2]


@pytest.mark.slow
def test_a_server_that_is_away_loses_no_model_and_two_jobs_leave_it_sound(
    trained, corpus, home, server, tmp_path, monkeypatch
):
    uri, start = server
    for changes in (WEAK, STRONG):
        train_here(corpus, home, changes=changes, name="ready")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with monkeypatch.context() as impatient:
        impatient.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        arguments = "train", corpus, "--name", "shared", "--home", home, *settings(WEAK)
        status, _, err = cli(*arguments)
        assert status == 1 and "No work was started" in err and "secret" not in err and "Training" not in err
        impatient.setattr("thinslice.workflows.training.check_access", lambda *_: None)  # as if it went away later
        status, _, err = cli(*arguments)
    assert status == 1 and "The model is safe" in err and "secret" not in err

    start()
    jobs = [
        spawn("train", corpus, "--name", "shared", "--home", home, *settings(changes))
        for changes in (WEAK, STRONG, WEAK)
    ]
    outputs = [job.communicate() for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0, 0], "\n".join(err for _, err in outputs)
    assert "secret" not in str(outputs)
    versions = models(home=home)["versions"]
    assert sorted((row["modalities"], row["aliases"]) for row in versions) == [
        ("audio,face", ["champion"]),
        ("text", []),
    ]
    assert thinslice.load("shared", home=tmp_path / "another machine").spec.modalities == ("audio", "face")


def test_on_a_network_disk_writers_take_turns_and_no_sqlite_lock_is_taken(trained, home, tmp_path, monkeypatch):
    monkeypatch.setattr("thinslice.files.is_on_network_disk", lambda place: place.startswith(str(tmp_path)))
    shutil.copytree(Path(home, "models/joint"), tmp_path / "models/joint")

    def add_one(_):
        with open_registry(Home(str(tmp_path))) as registry:
            assert not registry.database.is_relative_to(tmp_path) and str(tmp_path) in registry.shown_uri
            before = registry.client.get_registered_model("joint").tags.get("count", 0)
            registry.client.set_registered_model_tag("joint", "count", int(before) + 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_one, range(3)))
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    assert mlflow.MlflowClient(uri, uri).get_registered_model("joint").tags["count"] == "3"
    assert thinslice.load("joint", home=tmp_path).name.startswith("joint/")
