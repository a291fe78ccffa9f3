"""A head and two workers, each in a network namespace of its own, with a /tmp and a home folder of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from servers import Server
from support import ROOT

from thinslice.cluster.session import QUIET

GATEWAY = "10.77.0.1"  # where S3 and MLflow listen
HEAD = "10.77.0.10"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def result_of(job):
    """What a job that must succeed gave as JSON, and all that it printed."""
    out = job.communicate(timeout=900)[0]
    assert job.returncode == 0, out
    return json.loads(next(line for line in out.splitlines() if line.startswith("{"))), out


def make_bridge():
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "drill", "type", "bridge")
    run("ip", "address", "add", f"{GATEWAY}/24", "dev", "drill")
    run("ip", "link", "set", "drill", "up")


class Node:
    def __init__(self, number, environment, logs):
        self.address, self.log = f"10.77.0.{10 + number}", Path(logs, f"node-{number}.log")
        # The hub's cache stands for the models that each node would fetch. Nothing else of a user's is shared.
        own = (
            "mount -t tmpfs none /tmp && mkdir /tmp/home && echo {} > /tmp/home/ray_bootstrap_config.yaml && echo "
            "ready && exec sleep infinity"
        )
        self.anchor = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", own], stdout=subprocess.PIPE)
        self.anchor.stdout.readline()
        self.enter = ["nsenter", "--net", "--mount", f"--target={self.anchor.pid}", f"--wdns={ROOT}"]
        self.environment = os.environ | QUIET | environment | {
            "HOME": "/tmp/home",
            "XDG_DATA_HOME": "/tmp/home/data",
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "HF_HUB_OFFLINE": "1",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "GLOO_SOCKET_IFNAME": "eth0",
        }  # fmt: skip
        run("ip", "link", "add", f"node{number}", "type", "veth", "peer", "name", "eth0", "netns", self.anchor.pid)
        run("ip", "link", "set", f"node{number}", "master", "drill", "up")
        self.run("sh", "-c", f"ip link set lo up && ip address add {self.address}/24 dev eth0 && ip link set eth0 up")

    def run(self, *command):
        return run(*self.enter, *command, env=self.environment)

    def spawn(self, *command):
        command = list(map(str, [*self.enter, *command]))
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def start_ray(self):
        role = ["--head", "--num-cpus=0"] if self.address == HEAD else [f"--address={HEAD}:6379", "--num-cpus=1"]
        command = [
            "ray",
            "start",
            "--block",
            *role,
            f"--node-ip-address={self.address}",
            "--object-store-memory=1000000000",
        ]
        self.log.write_text("")
        self.ray = Server([*self.enter, *command], self.log, env=self.environment).start()

    @property
    def is_up(self):
        return "Ray runtime started" in self.log.read_text()

    def processes(self, containing=""):
        namespace = os.readlink(f"/proc/{self.anchor.pid}/ns/net")
        for process in psutil.process_iter():
            try:
                inside = os.readlink(f"/proc/{process.pid}/ns/net") == namespace
                if inside and process.pid != self.anchor.pid and containing in " ".join(process.cmdline()):
                    yield process
            except (OSError, psutil.Error):
                continue

    def kill(self, containing=""):
        """Kill the node's processes whose command holds a text, or all of them. Returns how many there were."""
        doomed = list(self.processes(containing))
        for process in doomed:
            if process.is_running():
                os.kill(process.pid, signal.SIGKILL)
        return len(doomed)
