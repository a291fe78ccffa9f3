"""What deploy/slurm.sh runs: a private Ray cluster within a Slurm allocation, and one job on it.

The batch step starts this module again on every node, through `srun`, where it starts Ray.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from thinslice.cluster.session import EMBEDDED, embedded_environment
from thinslice.errors import Failure, InputError
from thinslice.progress import count, say
from thinslice.scratch import end_processes

MEGABYTES_A_CPU, DRIVER_MEGABYTES = 2000, 2000  # a preprocessing task holds its own encoders
OBJECT_STORE_SHARE = 0.2
START_SECONDS, END_SECONDS = 300, 12  # Slurm kills what is left of a job after 30 s, by default
MOST_REQUEUES = 20
NETWORK_SETTINGS = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def ray_resources(slurm: Mapping[str, str]) -> list[str]:
    """The options of `ray start` that keep a node to what the `slurm` variables grant."""
    cpus = int(slurm["SLURM_CPUS_ON_NODE"])
    counts = {"NODE": 1, "CPU": cpus, "GPU": int(slurm.get("SLURM_GPUS_ON_NODE", 0))}
    megabytes = max(number * int(slurm.get(f"SLURM_MEM_PER_{unit}", 0)) for unit, number in counts.items())
    if not megabytes:  # Slurm does not count memory here, or gave all of it
        return [f"--num-cpus={cpus}"]
    store = max(80 << 20, min(int(OBJECT_STORE_SHARE * megabytes) << 20, shutil.disk_usage("/dev/shm").free // 2))
    fitting = max(1, min(cpus, (megabytes - DRIVER_MEGABYTES) // MEGABYTES_A_CPU))
    return [f"--num-cpus={fitting}", f"--memory={(megabytes << 20) - store}", f"--object-store-memory={store}"]


def job_environment(given: Mapping[str, str]) -> dict[str, str]:
    """What the driver and the nodes share. With one node, all stays on loopback; with more, a token guards Ray."""
    alone, home = given["SLURM_JOB_NUM_NODES"] == "1", Path.home()
    defaults = {
        "HF_HUB_OFFLINE": "1",
        # Ray's workers get another HOME.
        "XDG_CACHE_HOME": str(home / ".cache"),
        "AWS_CONFIG_FILE": str(home / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(home / ".aws/credentials"),
        "CUDA_VISIBLE_DEVICES": "",  # Slurm sets it if it grants GPUs, and may not hide the others
    }
    quiet = {name: value for name, value in EMBEDDED.items() if alone or name not in NETWORK_SETTINGS}
    own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_enable_metrics_collection": "0"}
    kept = {name: value for name, value in given.items() if name not in ("THINSLICE_DEVICE", "THINSLICE_MAX_WORKERS")}
    return defaults | kept | quiet | own


def run_node(head: str, address: str, folder: str) -> int:
    """Run Ray until the standard input ends, or Slurm ends the job.

    Args:
        head: The name of the node that is Ray's head.
        address: Its host and port.
        folder: For Ray's sockets and logs. It is made here, for this user alone.
    """
    host, _, port = address.rpartition(":")
    role = [f"--address={address}"]
    if os.environ["SLURMD_NODENAME"] == head:
        role = ["--head", f"--node-ip-address={host}", f"--port={port}", "--include-dashboard=false"]
    # Ports are the system's choice, since another job may run Ray on this node.
    ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    os.mkdir(folder, 0o700)
    try:
        threading.Thread(target=_end_with_input, daemon=True).start()
        environment = os.environ | embedded_environment(Path(folder)) | {"TMPDIR": folder}
        command = ["ray", "start", "--block", *role, *ports, *ray_resources(os.environ)]
        output = subprocess.run(
            command, env=environment, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ).stdout
        say(f"Ray has stopped on {socket.gethostname()}:\n{output.decode(errors='replace')[-2000:]}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        end_processes(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _end_with_input() -> None:
    """`srun` answers a signal by killing its tasks, which could then not delete their folders."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _wait_for_nodes(step: "subprocess.Popen[bytes]", environment: Mapping[str, str]) -> None:
    nodes = environment["SLURM_JOB_NUM_NODES"]
    code = f"import ray, time; ray.init()\nwhile len(ray.nodes()) < {nodes}: time.sleep(0.5)"
    deadline = time.monotonic() + START_SECONDS
    while step.poll() is None and time.monotonic() < deadline:
        time.sleep(1)
        with suppress(subprocess.TimeoutExpired):
            if not subprocess.run(
                [sys.executable, "-c", code], env=environment, capture_output=True, timeout=START_SECONDS / 2
            ).returncode:
                return
    raise Failure(f"Ray did not start on all {nodes} nodes. They must reach each other by name, on any port.")


def _address_towards_the_other_nodes() -> str:
    """A node's own name may stand for loopback. Connecting a UDP socket looks the route up, and sends nothing."""
    last = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()[-1]
    about = subprocess.check_output(["scontrol", "show", "node", last], text=True)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((about.partition("NodeAddr=")[2].split()[0], 9))
        return str(probe.getsockname()[0])


def _requeue(*_: object) -> None:
    """Slurm then ends this job as `scancel` would, and starts it anew."""
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= MOST_REQUEUES:
        say(f"The time limit is near, after {MOST_REQUEUES} requeues. Submit the job again to go on.")
        return
    say("The time limit is near. The job goes back into the queue, and will go on from what is stored.")
    if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode:
        say("Slurm refused that. Submit the job again to go on.")


def run_job(job: list[str]) -> int:
    """Run a `job`, which is a script and its arguments, and return its exit status."""
    if "SLURM_JOB_ID" not in os.environ or not job or not os.path.isfile(job[0]):
        raise InputError("Name a job's script, as in: sbatch deploy/slurm.sh jobs/train_joint.py labels.csv")
    signal.signal(signal.SIGUSR1, _requeue)
    environment, nodes = job_environment(os.environ), int(os.environ["SLURM_JOB_NUM_NODES"])
    host = "127.0.0.1" if nodes == 1 else _address_towards_the_other_nodes()
    with socket.create_server((host, 0)) as free:
        address = f"{host}:{free.getsockname()[1]}"
    folder = f"/tmp/ts-slurm-{secrets.token_hex(4)}"  # short, for the sockets in it
    say(f"Starting Ray on {count(nodes, 'node')}...")
    srun = ["srun", "--quiet", "--export=ALL", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    node = [sys.executable, "-m", __spec__.name, "--node", os.environ["SLURMD_NODENAME"], address, folder]
    started = [step := subprocess.Popen([*srun, "--whole", *node], env=environment, stdin=subprocess.PIPE)]
    environment = {"OMP_NUM_THREADS": os.environ["SLURM_CPUS_ON_NODE"]} | environment
    environment |= {"RAY_ADDRESS": address, "RAY_TMPDIR": folder}
    try:
        _wait_for_nodes(step, environment)
        os.mkdir(temporary := f"{folder}/driver")
        started.append(subprocess.Popen([sys.executable, *job], env=environment | {"TMPDIR": temporary}))
        return started[-1].wait()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for process in started:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=END_SECONDS)  # which closes its input
            process.kill()
        end_processes(f"{folder}/driver")
        shutil.rmtree(folder, ignore_errors=True)  # the driver logs there, and may outlive its node


def main(arguments: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run_node(*arguments[1:]) if arguments[:1] == ["--node"] else run_job(arguments)
    except KeyboardInterrupt:
        return 0 if arguments[:1] == ["--node"] else 130
    except (InputError, Failure, OSError) as error:
        say(f"thinslice: {error}")
        return 2 if isinstance(error, InputError) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
