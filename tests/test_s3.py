"""Corpus, shards, checkpoints and artifacts on a real S3 server."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import KEYS, WEED, keys_under, start_s3, upload
from support import TINY_GRAM, cli, settings, spawn

import thinslice
from thinslice import files

pytestmark = pytest.mark.skipif(not WEED, reason="SeaweedFS is not installed: run `make servers`")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server, environment, client = start_s3(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield server, client
    server.stop()


@pytest.mark.slow
def test_train_predict_copy_and_forget_on_s3(s3, corpus, tmp_path, monkeypatch):
    _, client = s3
    upload(client, os.path.dirname(corpus), "my corpus")
    job = spawn(
        "train",
        "s3://bucket/my corpus/demo.csv",
        "--config",
        "paper-gram",
        *settings(TINY_GRAM),
        "--home",
        "s3://bucket/home",
        "--json",
    )
    out, err = job.communicate()
    assert job.returncode == 0 and "Warning" not in err, err
    assert json.loads(out)["metrics"]["extraversion"]["r"] > 0.5

    # Another machine has no SQLite file, so it builds its registry from the home.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "laptop"))
    clip = "s3://bucket/my corpus/clips/generated-000-0.mp4"
    scores = thinslice.load("demo", home="s3://bucket/home").predict(clip)
    for key in keys_under(client, "home/"):
        content = client.get_object(Bucket="bucket", Key=key)["Body"].read()
        assert not any(
            KEYS[name].encode() in content + (out + err).encode()
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        )
        files.write(str(tmp_path / key), content)
    assert any(key.startswith("home/artifacts/") and key.endswith("/MLmodel") for key in keys_under(client, "home/"))
    assert thinslice.load("demo/1", home=tmp_path / "home").predict(clip).equals(scores)

    status, out, _ = cli("forget", "generated-000", "--yes", "--json", "--home", "s3://bucket/home")
    assert status == 0 and list(json.loads(out)["feature_rows"].values()) == [2]
    assert thinslice.forget("generated-000", home="s3://bucket/home")["feature_rows"] == {}
    assert len(keys_under(client, "my corpus/")) == 101


@pytest.mark.slow
def test_a_listing_past_a_thousand_keys_and_a_changed_object(s3):
    _, client = s3
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: client.put_object(Bucket="bucket", Key=f"many/{n:04}.wav", Body=b""), range(1005)))
    assert files.listing("s3://bucket/many") == [f"s3://bucket/many/{n:04}.wav" for n in range(1005)]
    stamps = []
    for content in (b"one", b"two"):
        files.write("s3://bucket/a #1 %20.wav", content)
        stamps.append(files.stamp("s3://bucket/a #1 %20.wav"))
    assert stamps[0] != stamps[1] and "a #1 %20.wav" in keys_under(client, "a")


def test_wrong_credentials_fail_at_once_with_the_cause(s3):
    job = spawn("check", "s3://bucket/ready", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    _, err = job.communicate(timeout=60)
    assert job.returncode == 1 and "ACCESS_DENIED" in err and "Traceback" not in err


@pytest.mark.slow
def test_a_server_that_goes_away_is_waited_for(s3):
    server, _ = s3
    server.stop()
    threading.Timer(5, server.start).start()
    files.write("s3://bucket/later", b"kept")
    assert files.read("s3://bucket/later") == b"kept"
