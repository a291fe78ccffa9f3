"""Requests, quiet defaults, `ray job submit`, and cluster.yaml."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
import torch
import yaml
from servers import Server
from support import ROOT, SMALL, cli, free_port, is_listening, rows_of, settings, wait_until, write_csv

import thinslice
from thinslice import Failure, InputError
from thinslice.cluster import session, slurm
from thinslice.cluster.capacity import Capacity
from thinslice.config.recipe import load_recipe
from thinslice.models import device
from thinslice.models.device import Gpu


@pytest.mark.parametrize(
    ("capacity", "changes", "expected"),
    [
        (Capacity([8], 0), {}, (1, {"CPU": 8})),
        (Capacity([8], 1, gpu=Gpu("the driver is too old")), {}, (1, {"CPU": 8})),
        (Capacity([0, 8], 1, 8, "gpu", Gpu("the driver is too old")), {}, (1, {"CPU": 8})),
        (Capacity([2], 0), {"workers": 2}, (2, {"CPU": 1})),
        (Capacity([0, 4, 4], 0), {"workers": 3}, (3, {"CPU": 2})),
        (Capacity([32], 4), {}, (1, {"GPU": 1, "CPU": 1})),
        (Capacity([32], 4), {"audio.frozen": False}, (4, {"GPU": 1, "CPU": 1})),
        (Capacity([32], 4), {"device": "cpu"}, (1, {"CPU": 32})),
        (Capacity([0], 0, 8, "gpu"), {"workers": 8}, (8, {"GPU": 1, "CPU": 1})),
    ],
)
def test_workers_fit_what_the_cluster_has_or_declares(capacity, changes, expected):
    assert capacity.training(load_recipe("joint", changes)) == expected[0] * [expected[1]]


def test_a_request_that_can_never_be_met_is_refused_before_any_work(corpus, tmp_path):
    for change in ["workers=999", *(() if torch.cuda.is_available() else ["device=gpu"])]:
        status, _, err = cli("train", corpus, "--set", change, "--set", "batch_size=1000", "--home", tmp_path)
        assert status == 2 and ("can never be met" in err or "no GPU" in err) and not (tmp_path / "features").exists()
    with pytest.raises(InputError, match="at most 8 GPUs"):
        Capacity([0], 0, 8, "gpu").training(load_recipe("joint", {"workers": 9}))


def test_ray_and_mlflow_are_told_not_to_call_out():
    import mlflow.environment_variables
    import ray

    import thinslice.registry  # noqa: F401

    session.connect()
    servers = [
        process
        for process in psutil.Process().children()
        if process.status() != psutil.STATUS_ZOMBIE
        and (process.name() in ("raylet", "gcs_server") or "dashboard" in " ".join(process.cmdline()))
    ]
    assert len(servers) >= 2
    for environment in (process.environ() for process in servers):
        assert Path(environment["HOME"], "ray_bootstrap_config.yaml").exists()
        assert (environment["RAY_USAGE_STATS_ENABLED"], environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]) == ("0", "0")
        assert "127.0.0.1" in environment["RAY_USAGE_STATS_REPORT_URL"] and len(environment["RAY_AUTH_TOKEN"]) >= 32
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == os.environ["HOME"]
    assert mlflow.environment_variables.MLFLOW_DISABLE_TELEMETRY.get()


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU must be one in name only")
def test_a_job_on_a_started_cluster_whose_gpu_torch_cannot_use(corpus, tmp_path):
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="ts-", dir="/tmp") as scratch:
        environment = os.environ | session.QUIET | session.EMBEDDED | session.embedded_environment(Path(scratch))
        environment |= {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "THINSLICE_HOME": str(tmp_path / "home"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        environment.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        command = [
            "ray",
            "start",
            "--head",
            "--block",
            "--num-gpus=1",
            f"--port={free_port()}",
            f"--dashboard-port={port}",
            f"--dashboard-agent-listen-port={free_port()}",
        ]
        head = Server(command, tmp_path / "ray.log", cwd=ROOT, env=environment).start()
        try:
            wait_until(lambda: is_listening(port) and "Ray runtime started" in (tmp_path / "ray.log").read_text())
            table = write_csv(tmp_path / "t.csv", rows_of(corpus)[:4])
            arguments = ["jobs/preprocess.py", table, *settings(SMALL | {"modalities": "audio"}), "--json"]
            done = subprocess.run(
                ["ray", "job", "submit", f"--address=http://127.0.0.1:{port}", "--", *arguments],
                env=environment,
                capture_output=True,
                text=True,
            )
        finally:
            for process in psutil.Process(head.process.pid).children(recursive=True):
                process.kill()
            head.stop()
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    assert result["modalities"] == {"audio": 4} and "Hashing 4 files" in done.stdout
    assert "torch cannot use the GPU" in done.stdout


def test_a_cluster_with_another_ray_is_named_with_both_versions(monkeypatch):
    import ray
    from ray._private.utils import check_version_info

    theirs = {"ray_version": "2.40.0", "python_version": "3.10.4"}
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda **_: check_version_info(theirs, "this node"))
    with pytest.raises(Failure, match=f"runs Ray 2.40.0 on Python 3.10.4, but this is Ray {ray.__version__}"):
        session.connect()


def test_the_device_is_what_torch_can_use_unless_the_cpu_is_asked_for(model, corpus, home, tmp_path, monkeypatch):
    clip = rows_of(corpus)[0]["file"]
    monkeypatch.setattr(device, "local_gpu", lambda: Gpu("the driver is too old"))
    status, _, err = cli("predict", clip, "--model", "joint/1", "--home", home, "--device", "gpu")
    assert status == 2 and "the driver is too old" in err
    expected = model.predict(clip)
    monkeypatch.setattr(device, "local_gpu", lambda: Gpu("", 24))  # where there is none, any use of it fails
    assert device.uses_gpu()
    scores = thinslice.load("joint/1", home=home, device="cpu").predict(clip)
    assert abs(scores["extraversion"][0] - expected["extraversion"][0]) < 0.03
    small = write_csv(tmp_path / "cpu.csv", rows_of(corpus)[:30])
    assert thinslice.evaluate(corpus, model=train_on_cpu(small, home), home=home, device="cpu")["clips"] == 70


def train_on_cpu(table, home):
    changes = SMALL | {"epochs": 0, "modalities": "audio", "device": "cpu"}
    return thinslice.train(table, set=changes, name="on-cpu", home=home)["model"]


@pytest.mark.parametrize(("gigabytes", "encoders"), [(4, 1), (12, 2), (24, 4), (80, 4)])
def test_encoders_share_a_gpu_as_far_as_its_memory_goes(gigabytes, encoders):
    assert Capacity([8], 1, gpu=Gpu("", gigabytes)).encoders_a_gpu == encoders


def test_a_slurm_node_keeps_to_what_was_granted_and_is_quiet():
    granted = {"SLURM_CPUS_ON_NODE": "8", "SLURM_JOB_NUM_NODES": "1"}
    assert slurm.ray_resources(granted) == ["--num-cpus=8"]
    for memory, cpus in (({"SLURM_MEM_PER_NODE": "32000"}, 8), ({"SLURM_MEM_PER_CPU": "1000"}, 3)):
        values = [int(option.partition("=")[2]) for option in slurm.ray_resources(granted | memory)]
        assert values[0] == cpus and sum(values[1:]) == (32000 if cpus == 8 else 8000) << 20
    alone, several = (slurm.job_environment(granted | {"SLURM_JOB_NUM_NODES": nodes}) for nodes in "12")
    assert alone["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0" and "GLOO_SOCKET_IFNAME" not in several
    assert several["RAY_AUTH_TOKEN"] != alone["RAY_AUTH_TOKEN"] and "127.0.0.1" in several["RAY_USAGE_STATS_REPORT_URL"]
    assert several["CUDA_VISIBLE_DEVICES"] == "" and several["HF_HUB_OFFLINE"] == "1"


def test_fetch_names_every_model_that_a_recipe_or_a_model_needs(model, home):
    needed = {source.name for source in model.spec.sources.values()}
    assert set(thinslice.fetch(set=SMALL, home=home)["models"]) == needed
    assert set(thinslice.fetch(model="joint/1", home=home)["models"]) == needed
    status, out, _ = cli("fetch", "--sweep", "gram", "--home", home)
    assert status == 0 and "pyannote" in out and "whisper" not in out


def test_jobs_are_executable():
    scripts = list((ROOT / "jobs").glob("*.py"))
    assert len(scripts) >= 5 and all(
        os.access(script, os.X_OK) and script.read_text().startswith("#!") for script in scripts
    )


@pytest.mark.skipif(
    f"ray=={version('ray')}" not in (ROOT / "constraints.txt").read_text(), reason="it is for the Ray that it installs"
)
def test_cluster_yaml_passes_rays_own_validation():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    kinds, roles = config["available_node_types"], yaml.safe_load((ROOT / "deploy/roles.yaml").read_text())["Resources"]
    names = (own["Properties"]["InstanceProfileName"] for own in roles.values() if own["Type"].endswith("Profile"))
    profiles = {name["Fn::Sub"].replace("${ClusterName}", config["cluster_name"]) for name in names}
    assert all(
        kind["node_config"]["IamInstanceProfile"]["Name"] in profiles and not kind.get("min_workers")
        for kind in kinds.values()
    )
    assert f"THINSLICE_MAX_WORKERS={kinds['gpu']['max_workers']}" in " ".join(config["worker_setup_commands"])
    assert all((ROOT / source).exists() for source in config["file_mounts"].values()) and config["auth_mode"] == "token"


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("thinslice.cli", "numpy pyarrow torch ray mlflow"),
        ("thinslice.workflows.inspection, thinslice.workflows.questionnaires", "torch ray mlflow"),
        (
            "thinslice.runs.protocol, thinslice.store.examples",
            "ray mlflow av cv2 pandas matplotlib python_calamine charset_normalizer platformdirs babel",
        ),
    ],
)
def test_packages_import_only_what_they_may(modules, absent):
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import {modules}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
