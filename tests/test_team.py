"""Several users and homes on one MLflow server with basic auth, or in one database."""

import secrets
import time
from pathlib import Path

import mlflow
import pytest
import requests
from servers import mlflow_server
from support import TINY_GRAM, cli, free_port, is_listening, rows_of, settings, traces, wait_until, write_csv

import thinslice
from thinslice.registry.locks import PREFIX

pytestmark = pytest.mark.slow
PASSWORD = secrets.token_hex(12)
RECIPE = {"config": "paper-gram", "set": TINY_GRAM | {"epochs": 1, "find_person": False}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("team"), free_port()
    keys = dict.fromkeys(("MLFLOW_FLASK_SERVER_SECRET_KEY", "MLFLOW_AUTH_ADMIN_PASSWORD"), PASSWORD)
    usual = Path(mlflow.__file__).with_name("server").joinpath("auth/basic_auth.ini").read_text()
    (folder / "auth.ini").write_text(f"{usual}\nauth_cache_ttl_seconds = 600\n")  # or each request hashes the password
    keys["MLFLOW_AUTH_CONFIG_PATH"] = str(folder / "auth.ini")
    process = mlflow_server(folder, port, "--app-name", "basic-auth", **keys).start()
    wait_until(lambda: is_listening(port) or process.process.poll() is not None)
    for user in ("anna", "ben"):
        as_admin(f"http://127.0.0.1:{port}", "2.0/mlflow/users/create", username=user, password=PASSWORD)
    yield f"http://127.0.0.1:{port}", folder
    process.stop()


def as_admin(uri, path, **values):
    reply = requests.post(f"{uri}/api/{path}", json=values, auth=("admin", PASSWORD))
    assert reply.ok, reply.text


@pytest.fixture
def table(corpus, tmp_path):
    return write_csv(tmp_path / "t.csv", rows_of(corpus)[:30])


@pytest.fixture
def log_in(server, tmp_path, monkeypatch):
    def log_in(user, password=PASSWORD):
        values = {"URI": server[0], "USERNAME": user, "PASSWORD": password}
        for name, value in values.items():
            monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value)
        monkeypatch.setenv("THINSLICE_HOME", str(tmp_path / user))
        return mlflow.MlflowClient(server[0], server[0])

    return log_in


def test_two_users_share_models_but_not_homes(server, log_in, table, tmp_path, monkeypatch):
    client = log_in("anna")
    first = thinslice.train(table, name="annas", **RECIPE)
    client.set_registered_model_tag("annas", f"{PREFIX}killed", time.time() - 600)
    client.set_experiment_tag(client.get_run(first["run_id"]).info.experiment_id, f"{PREFIX}killed", time.time() - 600)

    log_in("ben")
    status, _, err = cli("train", table, "--name", "annas", "--config", "paper-gram", *settings(RECIPE["set"]))
    assert status == 2 and "someone else's" in err and not (tmp_path / "ben/features").exists()
    second = thinslice.train(table, name="bens", **RECIPE)
    assert not list(tmp_path.glob("*/artifacts")) and second["champion"]
    assert thinslice.load("annas").predict(table)["extraversion"].notna().all()

    grant = {"username": "ben", "resource_type": "registered_model", "resource_id": "annas", "permission": "EDIT"}
    as_admin(server[0], "3.0/mlflow/users/permissions/grant", **grant)
    third = thinslice.train(table, name="annas", config="paper-gram", set=RECIPE["set"] | {"epochs": 2})
    assert third["version"] == 2 and not any(
        key.startswith(PREFIX) for key in client.get_registered_model("annas").tags
    )

    # Ben cannot change Anna's reports, and is told so once his own are clean.
    held_out = Path(second["report"]).with_name("predictions.csv").read_text()
    person = next(row["person"] for row in rows_of(table) if row["person"] in held_out)
    with pytest.raises(thinslice.Failure, match="as one who may change them"):
        thinslice.forget(person)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(thinslice.Failure, match=f"has also logged reports to {server[0]}"):
        thinslice.forget(person)
    assert {first["run_id"]} == {path.parents[1].name for path in traces(server[1] / "mlartifacts", [person])}


def test_a_wrong_password_or_anothers_experiment_is_refused_before_any_work(log_in, table, tmp_path, monkeypatch):
    log_in("anna").create_experiment("annas study")
    log_in("ben", "a wrong password")
    with pytest.raises(thinslice.Failure, match="No work was started"):
        thinslice.train(table, **RECIPE)
    log_in("ben")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "annas study")
    with pytest.raises(thinslice.InputError, match="'annas study' is someone else's"):
        thinslice.train(table, **RECIPE)
    assert not (tmp_path / "ben/features").exists()


def test_the_experiment_and_the_registry_that_are_named_get_the_run_and_the_model(log_in, table, tmp_path, monkeypatch):
    client, uri = log_in("ben"), f"sqlite:///{tmp_path}/models.db"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "Ben's study")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    result = thinslice.train(table, name="apart", **RECIPE)
    assert client.get_experiment(client.get_run(result["run_id"]).info.experiment_id).name == "Ben's study"
    assert [model.name for model in mlflow.MlflowClient(uri, uri).search_registered_models()] == ["apart"]
    assert not client.search_registered_models("name = 'apart'")
    assert thinslice.load("apart", home=tmp_path / "laptop").name == "apart/1"
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    assert thinslice.train(table, name="apart", **RECIPE)["version"] == 1


def test_two_homes_in_one_database_each_keep_their_own_artifacts(table, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    for name in ("first", "second"):
        run_id = thinslice.train(table, name=name, home=tmp_path / name, **RECIPE)["run_id"]
        assert [folder.name for folder in (tmp_path / name / "artifacts").iterdir()] == [run_id]
