"""Requests, quiet defaults, `ray job submit`, and cluster.yaml."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import torch
import yaml
from servers import Server
from support import ROOT, SMALL, cli, free_port, is_listening, rows_of, settings, wait_until, write_csv

from thinslice import InputError
from thinslice.cluster import session
from thinslice.cluster.capacity import Capacity
from thinslice.config.recipe import load_recipe


@pytest.mark.parametrize(
    ("capacity", "changes", "expected"),
    [
        (Capacity([8], 0), {}, (1, {"CPU": 8})),
        (Capacity([2], 0), {"workers": 2}, (2, {"CPU": 1})),
        (Capacity([0, 4, 4], 0), {"workers": 3}, (3, {"CPU": 2})),
        (Capacity([32], 4), {}, (1, {"GPU": 1, "CPU": 1})),
        (Capacity([32], 4), {"audio.frozen": False}, (4, {"GPU": 1, "CPU": 1})),
        (Capacity([32], 4), {"device": "cpu"}, (1, {"CPU": 32})),
        (Capacity([0], 0, 8, "gpu"), {"workers": 8}, (8, {"GPU": 1, "CPU": 1})),
    ],
)
def test_workers_fit_what_the_cluster_has_or_declares(capacity, changes, expected):
    assert capacity.training(load_recipe("joint", changes)) == expected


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
def test_a_job_on_a_started_cluster_whose_gpu_encodes_what_its_cpus_decode(corpus, tmp_path):
    """The GPU is one in name only, so its stage runs on the CPU."""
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


def test_jobs_are_executable():
    scripts = list((ROOT / "jobs").glob("*.py"))
    assert len(scripts) >= 5 and all(
        os.access(script, os.X_OK) and script.read_text().startswith("#!") for script in scripts
    )


def test_cluster_yaml_passes_rays_own_validation():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    kinds, roles = config["available_node_types"], yaml.safe_load((ROOT / "deploy/roles.yaml").read_text())["Resources"]
    profiles = {resource["Properties"].get("InstanceProfileName") for resource in roles.values()}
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
