"""Kill a command at each stage and run it again."""

import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas
import psutil
import pytest
import safetensors.numpy
from support import TINY_GRAM, settings, spawn, wait_until
from test_sweeps import children

import thinslice
from thinslice import files

RECIPE = TINY_GRAM | {"epochs": 40, "refit": False, "workers": 2}


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def interrupt(arguments, when, how=signal.SIGKILL, watch=lambda processes: None):
    """Start a command and signal it. Returns once every process that it had started is gone."""
    # A shell that runs the tests in the background hands down an ignored SIGINT.
    job = spawn(*arguments, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: when() or job.poll() is not None)
    assert job.poll() is None, job.communicate()
    processes = psutil.Process(job.pid).children(recursive=True)
    watch([psutil.Process(job.pid), *processes])
    (os.kill if how == signal.SIGTERM else os.killpg)(job.pid, how)
    for process in processes if how == signal.SIGKILL else ():  # as when the machine goes down
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: all(map(is_gone, processes)), 90)
    return job.communicate()[1], job.returncode


@pytest.mark.slow
def test_preprocessing_and_training_on_two_workers_go_on_to_the_same_weights(corpus, home, tmp_path, capsys):
    command = ["train", corpus, "--config", "paper-gram", *settings(RECIPE), "--home", tmp_path, "--json"]
    interrupt(command, lambda: list(tmp_path.glob("features/*/*.parquet")))
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("features/*/*.parquet")}
    assert 0 < sum(len(pandas.read_parquet(path)) for path in done) < 100

    def only_loopback_listens(processes):
        hosts = {
            link.laddr.ip for process in processes for link in process.net_connections("tcp") if link.status == "LISTEN"
        }
        assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    err, status = interrupt(
        command, lambda: list(tmp_path.glob("runs/*/work/final/choose*")), signal.SIGINT, only_loopback_listens
    )
    assert status == 130 and "Traceback" not in err and "Training on 2 workers" in err
    (checkpoint,) = tmp_path.glob("runs/*/work/final/choose*")
    assert json.loads(safetensors.numpy.load_file(checkpoint)["about"].tobytes())["history"][-1]["epoch"] < 40

    resumed = thinslice.train(corpus, config="paper-gram", set=RECIPE, home=tmp_path)
    assert "goes on from its last checkpoint" in capsys.readouterr().err
    unbroken = thinslice.train(corpus, config="paper-gram", set=RECIPE, home=home, name="unbroken")
    assert (
        Path(resumed["bundle"], "weights.safetensors").read_bytes()
        == Path(unbroken["bundle"], "weights.safetensors").read_bytes()
    )
    keys = pandas.read_parquet(next(iter(done)).parent)["key"]
    assert len(keys) == keys.nunique() == 100 and all(path.stat().st_mtime_ns == time for path, time in done.items())


@pytest.mark.slow
def test_a_sweep_goes_on_with_one_child_for_each_trial(corpus, home):
    changes = {"dense": 24, "epochs": 12, "filters": 8, "trials": 6}
    before = set(Path(home).glob("runs/*/work/trials/00003.json"))
    command = ["tune", corpus, "--config", "gram", *settings(changes), "--home", home, "--name", "killed"]
    interrupt(command, lambda: set(Path(home).glob("runs/*/work/trials/00003.json")) - before)
    (fourth,) = set(Path(home).glob("runs/*/work/trials/00003.json")) - before
    asked = [json.loads(path.read_text())["point"]["learning_rate"] for path in sorted(fourth.parent.glob("*.json"))]
    for _ in range(2):
        result = thinslice.tune(corpus, config="gram", set=changes, home=home, name="killed")
        assert [row["learning_rate"] for row in result["trials"]][: len(asked)] == asked
        assert (len(children(result)), result["version"]) == (6, 1)


@pytest.mark.slow
def test_kill_9_of_the_command_alone_leaves_no_process_and_no_scratch_file(corpus, tmp_path):
    (scratch := tmp_path / "a temporary folder with a long name").mkdir()
    command = ["train", corpus, "--config", "paper-gram", "--set", "executor=ray", "--home", tmp_path / "home"]
    job = spawn(*command, env=os.environ | {"TMPDIR": str(scratch)})
    wait_until(lambda: list(tmp_path.glob("home/features/*/*.parquet")))
    processes = psutil.Process(job.pid).children(recursive=True)
    job.kill()
    wait_until(lambda: all(map(is_gone, processes)) and not any(scratch.iterdir()), 20)
    job.communicate()
    assert len(processes) > 5 and not list(tmp_path.glob("home/.sentinel*"))


@pytest.mark.slow
def test_sigterm_stops_a_command_as_ctrl_c_does(corpus, tmp_path):
    command = ["preprocess", corpus, "--config", "paper-gram", "--set", "executor=ray", "--home", tmp_path]
    err, status = interrupt(command, lambda: list(tmp_path.glob("features/*/*.parquet")), signal.SIGTERM)
    assert status == 130 and err.endswith("Run the same command again to go on.\n") and "SIGTERM" not in err, err


def test_a_full_disk_leaves_the_old_file_and_no_part_of_the_new(tmp_path):
    import resource

    files.write(str(tmp_path / "file"), b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**8, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            files.write(str(tmp_path / "file"), bytes(10**8 + 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG and [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [("--json >/dev/full", 1, "No space left"), (">/dev/full", 1, "No space left"), (">&-", 0, "")],
)
def test_output_that_cannot_be_written_gives_no_traceback(corpus, ending, status, message):
    command = ["sh", "-c", f'"$@" {ending}', "-", sys.executable, "-m", "thinslice", "check", corpus]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status and message in done.stderr and done.stderr.count("\n") == status, done.stderr
