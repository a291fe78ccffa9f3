"""The failure drill, on three Ray nodes with SeaweedFS and MLflow on PostgreSQL. Run it with `make drill`."""

import io
import json
import os
import re
import secrets
import shutil
import signal
import sys
import tempfile
import time

import mlflow
import pandas
import pytest
import requests
import safetensors.numpy
from network import GATEWAY, Node, make_bridge, result_of, run
from servers import PATH, Server, keys_under, start_s3, upload
from support import DATA, TINY_GRAM, generate, settings, wait_until

CORPUS, TRACKING = "s3://bucket/corpus/demo.csv", f"http://{GATEWAY}:5000"
CLIPS, AWAY_SECONDS = 120, 30
RECIPE = ["--config", "paper-gram", *settings(TINY_GRAM | {"epochs": 60, "refit": False, "workers": 2})]


class Cluster:
    def __init__(self, folder):
        assert os.getpid() == 1, "run this through `make drill`, which gives it a network of its own"
        make_bridge()
        os.mkdir(f"{folder}/s3")
        self.s3, environment, self.client = start_s3(f"{folder}/s3", GATEWAY)
        os.environ.update(environment, MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
        upload(self.client, os.path.dirname(generate(f"{folder}/corpus", CLIPS // 2, 2, 3)), "corpus")
        self.mlflow = self.start_mlflow(folder)
        environment |= {
            "MLFLOW_TRACKING_URI": TRACKING,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "THINSLICE_MAX_WORKERS": "2",
        }
        self.head, *self.workers = (Node(number, environment, folder) for number in range(3))
        for node in (self.head, *self.workers):
            self.bring_up(node)
        wait_until(self.mlflow_answers)

    def start_mlflow(self, folder):
        # PostgreSQL refuses root, so it runs as nobody.
        own = tempfile.mkdtemp()
        os.chmod(own, 0o777)
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        run(*as_nobody, shutil.which("initdb", path=PATH), "-D", f"{own}/data", "-U", "mlflow", "-A", "trust", cwd=own)
        run(
            *as_nobody,
            shutil.which("pg_ctl", path=PATH),
            "start",
            "-D",
            f"{own}/data",
            "-l",
            f"{own}/log",
            "-o",
            f"-k {own}",
            cwd=own,
        )
        command = [sys.executable, "-m", "mlflow", "server", "--host", GATEWAY, "--workers", "1"]
        command += ["--backend-store-uri", "postgresql+psycopg://mlflow@127.0.0.1/postgres"]
        return Server(command, f"{folder}/mlflow.log", cwd=folder).start()

    def mlflow_answers(self):
        try:
            return requests.get(f"{TRACKING}/health", timeout=5).ok
        except requests.RequestException:
            return False

    def bring_up(self, node):
        node.start_ray()
        wait_until(lambda: node.is_up)

    def submit(self, script, home, *arguments):
        home = home if home.startswith("/") else f"s3://bucket/{home}"
        return self.head.spawn("ray", "job", "submit", "--", f"jobs/{script}.py", *arguments, "--home", home, "--json")

    def keys(self, prefix, containing):
        return [key for key in keys_under(self.client, prefix) if containing in key]

    def read(self, key):
        return self.client.get_object(Bucket="bucket", Key=key)["Body"].read()

    def epoch(self, home):
        """The last epoch in a run's checkpoint."""
        found = self.keys(f"{home}/runs", "choose.safetensors")
        return (
            found
            and json.loads(safetensors.numpy.load(self.read(found[0]))["about"].tobytes())["history"][-1]["epoch"]
            or 0
        )

    def kill_driver(self, job, script):
        assert self.head.kill(f"python jobs/{script}.py") and job.wait() != 0

    def assert_every_clip_once(self, home):
        shards = (
            key
            for key in self.keys(f"{home}/features", ".parquet")
            if not re.search("/(voices|voice_cues|copies)-", key)
        )
        keys = pandas.concat(pandas.read_parquet(io.BytesIO(self.read(key))) for key in shards)["key"]
        assert len(keys) == keys.nunique() == CLIPS

    def weights(self, result):
        return self.read(result["bundle"].removeprefix("s3://bucket/") + "/weights.safetensors")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return Cluster(tmp_path_factory.mktemp("drill"))  # its processes end with the drill's namespace


@pytest.fixture(scope="module")
def unbroken(cluster):
    return result_of(cluster.submit("train_joint", "unbroken", CORPUS, *RECIPE, "--name", "drill"))[0]


def test_training_across_two_nodes_gives_a_champion_that_scores_in_a_fresh_process(cluster, unbroken):
    cluster.assert_every_clip_once("unbroken")
    video = next(DATA.glob("first-impressions/clips/*.mp4"), "s3://bucket/corpus/clips/generated-000-0.mp4")
    out = cluster.workers[0].run("thinslice", "predict", video, "--model", "drill", "--json")
    assert unbroken["metrics"]["extraversion"]["r"] > 0.5 and json.loads(out)["predictions"][0]["problem"] == ""
    folder = result_of(cluster.submit("predict", "unbroken", "s3://bucket/corpus/clips", "--model", "drill"))[0]
    assert len({row["file"] for row in folder["predictions"] if not row["problem"]}) == CLIPS


def test_a_home_that_a_worker_cannot_see_is_refused(cluster):
    job = cluster.submit("train_gram", "/tmp/only-on-the-head", CORPUS)
    assert "Give a home that every node reaches" in job.communicate()[0] and job.returncode != 0


def test_preprocessing_survives_its_driver_and_a_node(cluster):
    arguments = (
        "preprocess",
        "decoding",
        CORPUS,
        "--config",
        "paper-joint",
        *settings({"modalities": "face", "face_model": "cascade"}),
    )
    job = cluster.submit(*arguments)
    wait_until(lambda: cluster.keys("decoding/features/faces", ".parquet"))
    cluster.kill_driver(job, "preprocess")
    before, job = len(cluster.keys("decoding/features/faces", ".parquet")), cluster.submit(*arguments)
    wait_until(lambda: len(cluster.keys("decoding/features/faces", ".parquet")) > before + 2)
    assert cluster.workers[1].kill() and job.poll() is None
    result = result_of(job)[0]
    cluster.bring_up(cluster.workers[1])
    assert 0 < result["computed"] < result["clips"] == CLIPS
    cluster.assert_every_clip_once("decoding")


def test_training_survives_a_worker_its_driver_s3_and_mlflow(cluster, unbroken):
    arguments = "train_joint", "broken", CORPUS, *RECIPE, "--name", "broken"
    job, epochs = cluster.submit(*arguments), [0]

    def reach(epoch):
        wait_until(lambda: epochs.append(cluster.epoch("broken")) or epochs[-1] >= epoch, 400)

    reach(5)
    assert cluster.workers[0].kill("RayTrainWorker")
    reach(epochs[-1] + 8)
    cluster.kill_driver(job, "train_joint")
    job = cluster.submit(*arguments)
    reach(epochs[-1] + 10)
    assert epochs == sorted(epochs) and epochs[-1] < 55  # it never went back behind a checkpoint

    cluster.s3.stop(signal.SIGTERM)
    time.sleep(AWAY_SECONDS)
    cluster.s3.start()
    cluster.mlflow.stop()
    assert any(line.startswith("Registering") for line in iter(job.stdout.readline, ""))
    time.sleep(AWAY_SECONDS)
    cluster.mlflow.start()
    assert cluster.weights(result_of(job)[0]) == cluster.weights(unbroken)
    cluster.assert_every_clip_once("broken")


def test_a_run_resumes_on_another_number_of_workers(cluster, unbroken):
    job = cluster.submit("train_joint", "resized", CORPUS, *RECIPE)
    wait_until(lambda: cluster.epoch("resized") >= 10, 400)
    cluster.kill_driver(job, "train_joint")
    result = result_of(cluster.submit("train_joint", "resized", CORPUS, *RECIPE, "--set", "workers=1"))[0]
    first = [
        json.loads(cluster.read(own["bundle"].removeprefix("s3://bucket/") + "/model.json"))["history"][:10]
        for own in (result, unbroken)
    ]
    assert first[0] == first[1] and len(cluster.keys("resized/runs", "outcome")) == 1


def test_a_sweep_survives_its_driver(cluster, unbroken):
    changes = settings({"dense": 16, "epochs": 12, "filters": 8, "trials": 6, "workers": 2})
    arguments = "tune", "unbroken", CORPUS, "--config", "gram", *changes, "--name", "swept"
    job = cluster.submit(*arguments)
    wait_until(lambda: cluster.keys("unbroken/runs", "trials/00003"), 400)
    cluster.kill_driver(job, "tune")
    result, client = result_of(cluster.submit(*arguments))[0], mlflow.MlflowClient(TRACKING)
    own = client.get_run(result["run_id"])
    children = client.search_runs([own.info.experiment_id], f"tags.`mlflow.parentRunId` = '{own.data.tags['sweep']}'")
    assert len(children) == len(result["trials"]) == 6 and not any(
        "failed" in row["status"] for row in result["trials"]
    )


def test_waiting_for_capacity_is_visible_and_has_a_deadline(cluster, unbroken):
    cluster.workers[1].kill()
    job = cluster.submit("train_joint", "unbroken", CORPUS, *RECIPE, *settings({"seed": 1, "wait_minutes": 0.4}))
    out = job.communicate(timeout=300)[0]
    assert "Waiting for 2 workers" in out and "The cluster gave no 2 workers" in out and job.returncode != 0
