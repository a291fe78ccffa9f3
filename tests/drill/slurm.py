"""deploy/slurm.sh under Debian's Slurm, with two nodes in network namespaces. Run it with `make drill`.

The home is on SeaweedFS's FUSE mount, a network disk whose locks are not used.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from network import GATEWAY, Node, make_bridge, run
from servers import WEED, Server, start_s3
from support import ROOT, TINY_GRAM, generate, settings, wait_until

from thinslice import files
from thinslice.registry.connection import connect
from thinslice.store.home import Home

CLIPS = 60
GRAM = ["--config", "paper-gram", *settings(TINY_GRAM | {"refit": False})]
CONFIG = """
ClusterName=drill
SlurmctldHost=login({gateway})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
NodeName=node[0-1] CPUs=4 RealMemory=20000
PartitionName=all Nodes=ALL Default=YES
"""


class Site:
    def __init__(self):
        assert os.getpid() == 1, "run this through `make drill`, which gives it a network of its own"
        make_bridge()
        run("mount", "-t", "tmpfs", "-o", "mode=755", "none", "/mnt")  # which all nodes see, and only this drill
        self.folder = folder = Path(tempfile.mkdtemp(dir="/mnt"))
        folder.chmod(0o755)
        hosts = f"127.0.0.1 localhost\n{GATEWAY} login\n10.77.0.10 node0\n10.77.0.11 node1\n"
        (folder / "hosts").write_text(hosts)
        run("mount", "--bind", folder / "hosts", "/etc/hosts")
        run("hostname", "login")
        self.disk = self.mount_disk()
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, gateway=GATEWAY))
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        os.environ.update(SLURM_CONF=str(folder / "slurm.conf"), THINSLICE_HOME=str(self.disk / "home"))
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        places = {"key-file": "munge.key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        munge = ["munged", "--foreground", "--force", *(f"--{key}={folder}/{name}" for key, name in places.items())]
        Server(munge, folder / "munge.log").start()
        wait_until((folder / "munge.socket").exists)
        Server(["slurmctld", "-D"], folder / "slurmctld.log").start()
        self.nodes = [Node(number, {}, folder) for number in range(2)]
        for number, node in enumerate(self.nodes):
            start = f"hostname node{number} && exec slurmd -D"
            Server([*node.enter, "unshare", "--uts", "sh", "-c", start], folder / f"slurmd-{number}.log").start()
        wait_until(lambda: subprocess.getoutput("sinfo --noheader --format='%t %D'") == "idle 2")
        self.corpus = generate(f"{folder}/corpus", CLIPS // 2, 2, 2.5)

    def mount_disk(self):
        (store := self.folder / "store").mkdir()
        (disk := self.folder / "disk").mkdir()
        server, _, _ = start_s3(store, GATEWAY)
        ports = dict(option.split("=") for option in server.command if option.startswith("-filer.port"))
        filer = f"-filer={GATEWAY}:{ports['-filer.port']}.{ports['-filer.port.grpc']}"
        Server([WEED, "mount", filer, f"-dir={disk}", f"-cacheDir={store}"], self.folder / "mount.log").start()
        wait_until(lambda: files.is_on_network_disk(str(disk)))
        return disk

    def submit(self, options, *job):
        options = ["--parsable", f"--output={self.folder}/%j.out", "--cpus-per-task=1", "--mem=6G", *options.split()]
        return run("sbatch", *options, "deploy/slurm.sh", *job, "--json", cwd=ROOT).strip()

    def output(self, job):
        path = self.folder / f"{job}.out"
        return path.read_text() if path.exists() else ""

    def state(self, job):
        return run("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}").strip()

    def wait(self, job, condition):
        wait_until(lambda: condition() or self.state(job) in ("COMPLETED", "FAILED", "TIMEOUT"), 600)
        assert condition(), self.output(job)

    def result(self, job):
        self.wait(job, lambda: self.state(job) == "COMPLETED")
        return json.loads(next(line for line in self.output(job).splitlines() if line.startswith("{")))

    def assert_nothing_is_left(self):
        for node in self.nodes:
            wait_until(lambda node=node: not list(node.processes("ray")), 60)
            assert "ts-" not in node.run("ls", "/tmp")


@pytest.fixture(scope="module")
def site():
    return Site()  # its processes and mounts end with the drill's namespace


def test_two_nodes_train_within_their_grant_keep_others_out_and_go_on_after_the_time_limit(site):
    changes = settings({"workers": 2, "epochs": 60, "patience": 0})
    job = site.submit("--nodes=2", "jobs/train_joint.py", site.corpus, *GRAM, *changes, "--name", "study")
    site.wait(job, lambda: list(site.disk.glob("home/runs/*/work/*/choose.safetensors")))
    next(site.nodes[1].processes("RayTrainWorker")).suspend()  # so that the time limit comes first

    for node in site.nodes:
        [raylet] = (own for own in node.processes("raylet/raylet"))
        command, token = " ".join(raylet.cmdline()), raylet.environ()["RAY_AUTH_TOKEN"]
        assert "CPU,1," in command and token not in command and "RAY_AUTH_TOKEN" not in site.output(job)
        assert node.run("sh", "-c", "stat -c %a /tmp/ts-slurm-* && cat /tmp/ts-slurm-*/ray_boot*") == "700\n{}\n"
    address = next(part for part in raylet.cmdline() if part.startswith("--gcs-address=")).partition("=")[2]
    ask = f"import ray; print(ray._raylet.GcsClient('{address}').get_all_node_info(timeout=5))"
    for guess, welcome in ((token, True), ("0" * 64, False), ("", False)):
        mode = ["RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={guess}"] if guess else ["RAY_AUTH_MODE=disabled"]
        assert (node.spawn("env", *mode, "timeout", 30, "python", "-c", ask).wait() == 0) == welcome

    run("scontrol", "update", f"JobId={job}", "TimeLimit=2")  # so that the signal before the limit is due
    site.wait(job, lambda: "The time limit is near" in site.output(job) and site.state(job) == "PENDING")
    run("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    site.assert_nothing_is_left()
    result = site.result(job)
    assert (
        "goes on from its last checkpoint" in site.output(job)
        and site.output(job).count("Preprocessing 60 clips...") == 1
    )
    assert "CANCELLED" not in site.output(job).partition("goes on from its last checkpoint")[2]
    assert result["model"] == "study/1" and result["metrics"]["extraversion"]["r"] > 0.5
    site.assert_nothing_is_left()


def test_two_jobs_share_a_node_and_a_registry_and_one_is_requeued(site):
    sweep = ["--config", "gram", *settings({"dense": 16, "epochs": 6, "filters": 8, "trials": 6})]
    jobs = [
        site.submit("--nodelist=node1", "jobs/tune.py", site.corpus, *sweep, "--name", "shared"),
        site.submit("--nodelist=node1", "jobs/train_joint.py", site.corpus, *GRAM, "--name", "shared"),
    ]
    site.wait(jobs[0], lambda: list(site.disk.glob("home/runs/*/work/trials/00002.json")))
    run("scontrol", "requeue", jobs[0])
    assert {site.result(job)["version"] for job in jobs} == {1, 2}
    site.assert_nothing_is_left()
    listed = json.loads(run("thinslice", "models", "shared", "--json"))["versions"]
    for _ in range(3):
        with connect(Home(str(site.disk / "home"))):
            assert (site.disk / "home/mlflow.lease").exists()
        assert not (site.disk / "home/mlflow.lease").exists()
    assert len(listed) == 2 and sum(row["aliases"] == ["champion"] for row in listed) == 1


def test_a_model_that_was_not_fetched_fails_the_job_with_the_remedy(site):
    job = site.submit("", "jobs/preprocess.py", site.corpus, "--set", "audio.encoder=openai/whisper-medium.en")
    site.wait(job, lambda: site.state(job) == "FAILED")
    assert "thinslice fetch" in site.output(job)
    site.assert_nothing_is_left()
