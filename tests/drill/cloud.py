"""Ray's own autoscaler over cluster.yaml's node types, with nodes that are processes on this machine."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.cluster_utils import AutoscalingCluster

HERE = Path(__file__).parent
SMALL_NODE = {"CPU": 2, "object_store_memory": 500_000_000}
QUOTA = "MaxSpotInstanceCountExceeded"


def sold_out():
    """While this file exists, no node starts."""
    return Path.home() / "sold-out"


class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments):
        if sold_out().exists():  # as Ray's AWS provider words a refusal of EC2's
            raise NodeLaunchException(QUOTA, "Max spot instance count exceeded", None)
        super().create_node_with_resources_and_labels(*arguments)


class Cloud(AutoscalingCluster):
    """It runs `ray stop`, so it needs a namespace of its own."""

    def __init__(self):
        assert os.getpid() == 1 and (Path.home() / "ray_bootstrap_config.yaml").exists()
        kinds = yaml.safe_load((HERE.parents[1] / "cluster.yaml").read_text())["available_node_types"]
        head = kinds.pop("head")["resources"] | {"object_store_memory": 500_000_000}
        small = {
            name: own | {"resources": own["resources"] | SMALL_NODE, "max_workers": 2} for name, own in kinds.items()
        }
        super().__init__(head, small, autoscaler_v2=True)
        self.start(override_env={"PYTHONPATH": str(HERE)})

    def _generate_config(self, head, kinds, autoscaler_v2):
        """Ray's own starts from a file that its wheel lacks."""
        provider = {"type": "external", "module": "cloud.Provider", "head_node_id": FAKE_HEAD_NODE_ID}
        switches = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple")
        steps = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
        return {f"{step}_commands": [] for step in steps} | {
            "file_mounts": {},
            "cluster_synced_files": [],
            "cluster_name": "drill",
            "max_workers": 4,
            "idle_timeout_minutes": 0.15,
            "provider": provider | dict.fromkeys(switches, True),
            "auth": {},
            "head_node_type": "ray.head.default",
            "available_node_types": kinds
            | {"ray.head.default": {"resources": head, "node_config": {}, "max_workers": 0}},
        }

    def workers(self):
        """The raylet of each worker node."""
        raylets = (own for own in psutil.process_iter(["name", "cmdline"]) if own.info["name"] == "raylet")
        return [own for own in raylets if own.info["cmdline"] and "__internal_head__" not in str(own.info["cmdline"])]

    def preempt(self):
        """Kill every worker node without notice."""
        doomed = [one for raylet in self.workers() for one in (raylet, *raylet.children(recursive=True))]
        assert doomed
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
