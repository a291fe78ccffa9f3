"""A cluster that scales from zero, with a distant S3. Run it with `make drill`."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from cloud import QUOTA, Cloud, sold_out
from network import result_of, run
from servers import DistantS3, keys_under, start_s3, upload
from support import ROOT, SMALL, TINY_GRAM, generate, settings, wait_until

from thinslice.cluster import session

CORPUS, CLIPS = "s3://bucket/corpus/demo.csv", 60
GRAM = ["--config", "paper-gram", *settings(TINY_GRAM | {"refit": False, "find_person": False})]
SWEEP = ["--config", "gram", *settings({"dense": 16, "epochs": 6, "filters": 8, "find_person": False})]
IMPATIENT = settings({"wait_minutes": 0.4})


class Account:
    def __init__(self, folder):
        run("ip", "link", "set", "lo", "up")
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        (home := folder / "home").mkdir()
        session.embedded_environment(home)
        os.environ.update(session.QUIET | session.EMBEDDED, HOME=str(home), HF_HUB_OFFLINE="1")
        os.environ.update(
            RAY_AUTH_TOKEN=secrets.token_hex(32), PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        )
        (folder / "s3").mkdir()
        _, environment, self.client = start_s3(folder / "s3")
        self.s3 = DistantS3(environment["AWS_ENDPOINT_URL"])
        os.environ.update(environment, AWS_ENDPOINT_URL=self.s3.endpoint, THINSLICE_MAX_WORKERS="2")
        upload(self.client, os.path.dirname(generate(f"{folder}/corpus", CLIPS // 2, 2, 2.5)), "corpus")
        os.chdir(ROOT)
        self.cloud = Cloud()

    def submit(self, *job, device="cpu", home="home"):
        command = ["ray", "job", "submit", "--", "env", f"THINSLICE_DEVICE={device}", "python", *job]
        command += ["--home", f"s3://bucket/{home}", "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def count(self, prefix, part):
        return sum(part in key for key in keys_under(self.client, prefix))

    def wait_for_another(self, job, prefix, part):
        before = self.count(prefix, part)
        wait_until(lambda: self.count(prefix, part) > before or job.poll() is not None, 400)
        assert job.poll() is None, job.communicate()[0]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    return Account(tmp_path_factory.mktemp("scaling"))  # its processes end with the drill's namespace


@pytest.fixture
def account(started):
    """Each test starts at zero, and so shows that the one before scaled back to it."""
    sold_out().unlink(missing_ok=True)
    wait_until(lambda: not started.cloud.workers(), 300)
    return started


def test_one_scale_up_gives_training_all_of_a_node(account):
    run("thinslice", "preprocess", CORPUS, *GRAM, "--home", "s3://bucket/home")  # here, so that no node is up
    result, out = result_of(account.submit("jobs/train_joint.py", CORPUS, *GRAM))
    assert "Training on 1 worker with 2 CPUs" in out and result["clips"] == CLIPS
    wait_until(lambda: not account.cloud.workers(), 300)


def test_preprocessing_and_two_workers_go_on_after_a_preemption(account):
    job = account.submit("jobs/train_joint.py", CORPUS, *GRAM, *settings({"workers": 2, "epochs": 40}), home="two")
    account.wait_for_another(job, "two/features", ".parquet")
    account.cloud.preempt()
    account.wait_for_another(job, "two/runs", "choose.safetensors")
    account.cloud.preempt()
    result, out = result_of(job)
    assert "Training on 2 workers" in out and "A worker was lost" in out and result["clips"] == CLIPS
    assert result["metrics"]["extraversion"]["r"] > 0.5


@pytest.mark.parametrize(
    ("job", "home", "sign"),
    [
        (["jobs/preprocess.py", CORPUS, *GRAM], "lost", ".parquet"),
        (["jobs/train_joint.py", CORPUS, *GRAM, *settings({"epochs": 300})], "home", "choose.safetensors"),
        (["jobs/tune.py", CORPUS, *SWEEP, *settings({"seed": 1})], "home", "trials/00002"),
    ],
    ids=["data", "train", "tune"],
)
def test_a_node_that_is_not_replaced_ends_the_job_with_the_autoscalers_reason(account, job, home, sign):
    account.wait_for_another(job := account.submit(*job, *IMPATIENT, home=home), f"{home}/", sign)
    sold_out().touch()
    account.cloud.preempt()
    out = job.communicate(timeout=300)[0]
    error = json.loads(next(line for line in out.splitlines() if line.startswith("{")))["error"]
    assert "Waiting for 1 worker" in out and error.startswith("The cluster gave no") and QUOTA in error, out


def test_a_quota_of_zero_for_gpus_is_named(account):
    sold_out().touch()
    job = account.submit("jobs/train_joint.py", CORPUS, *GRAM, *IMPATIENT, "--set", "seed=2", device="gpu")
    out = job.communicate(timeout=300)[0]
    assert f"type gpu: Node Launch Exception ({QUOTA})" in out and "device=cpu" in out and job.returncode, out


def test_a_gpu_that_torch_cannot_use_leaves_the_work_to_all_cpus(account):
    _, out = result_of(account.submit("jobs/train_joint.py", CORPUS, *GRAM, "--set", "seed=3", device="gpu"))
    assert "torch cannot use the GPU" in out and "Training on 1 worker with 2 CPUs" in out


def test_declared_gpus_encode_train_and_sweep(account):
    script = "tests/drill/declared_gpu.py"
    changes = settings(SMALL | {"modalities": "audio", "epochs": 2, "find_person": False, "degraded_copies": 0})
    result, out = result_of(account.submit(script, "train", CORPUS, *changes, device="gpu"))
    assert "Training on 1 worker with a GPU" in out and result["clips"] == CLIPS
    scores, _ = result_of(account.submit(script, "predict", CORPUS, "--model", result["model"], device="gpu"))
    assert sum(not row["problem"] for row in scores["predictions"]) == CLIPS
    wait_until(lambda: not account.cloud.workers(), 300)
    result, _ = result_of(account.submit(script, "tune", CORPUS, *SWEEP, "--set", "trials=10", device="gpu"))
    assert len(result["trials"]) == 10 and not any("failed" in row["status"] for row in result["trials"])


def test_requests_grow_with_shards_and_not_with_clips_or_seconds(account, tmp_path):
    upload(account.client, os.path.dirname(generate(f"{tmp_path}/large", 4 * CLIPS, 2, 2.5)), "large")
    counts = {}
    for name, corpus in (("few", CORPUS), ("many", "s3://bucket/large/demo.csv")):
        result_of(account.submit("jobs/preprocess.py", corpus, *GRAM, home=name))
        account.s3.requests.clear()
        result_of(account.submit("jobs/train_joint.py", corpus, *GRAM, home=name))
        counts[name] = len(account.s3.requests), account.count(f"{name}/features", ".parquet")
    print(f"Requests and shards, for {CLIPS} clips and {8 * CLIPS}: {counts}")
    (few, few_shards), (many, many_shards) = counts.values()
    assert many - few <= 4 * (many_shards - few_shards) + many_shards
    wait_until(lambda: not account.cloud.workers(), 300)
    sold_out().touch()
    job = account.submit("jobs/train_joint.py", CORPUS, *GRAM, *settings({"seed": 4, "wait_minutes": 0.7}), home="few")
    waits = [len(account.s3.requests) for line in iter(job.stdout.readline, "") if line.startswith("Waiting")]
    assert len(waits) >= 2 and waits[0] == waits[1]
