"""Corpus, shards, checkpoints and artifacts on a real S3 server."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from servers import KEYS, WEED, DistantS3, keys_under, start_s3, upload
from support import TINY_GRAM, cli, settings, spawn

import thinslice
from thinslice import files
from thinslice import s3 as storage
from thinslice.features.extractor import Row
from thinslice.store.examples import Examples
from thinslice.store.shards import read_index, read_rows, write_shard

pytestmark = pytest.mark.skipif(not WEED, reason="SeaweedFS is not installed: run `make servers`")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server, environment, client = start_s3(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        storage._client.cache_clear()
        yield server, client
    storage._client.cache_clear()
    server.stop()


@pytest.fixture
def distant(s3, monkeypatch):
    proxy = DistantS3(os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
    storage._client.cache_clear()
    yield proxy
    storage._client.cache_clear()
    proxy.shutdown()


def large_rows(count, value=0):
    """Each fills a row group."""
    return {f"{n:02}": Row(1.0, values=np.full((2000, 80), value, np.float16)) for n in range(count)}


def test_a_file_that_is_being_rewritten_is_read_whole(distant):
    note, shard, done = "s3://bucket/race/note.json", "s3://bucket/race/shard.parquet", threading.Event()

    def write(turn):
        files.write_json(note, {"words": "x" * (1 + 97 * turn % 500)})
        write_shard("", rows := large_rows(2 + turn % 2, turn % 2), dict.fromkeys(rows, "clip"), shard)

    def rewrite():
        for turn in range(10_000):
            if done.wait(0.1):
                return turn
            write(turn)

    write(0)
    with ThreadPoolExecutor(1) as pool:
        turns = pool.submit(rewrite)
        try:
            for _ in range(10):
                assert set(files.read_json(note)["words"]) == {"x"}
                rows = read_rows(shard)
                assert all((row.values == len(rows) - 2).all() for row in rows.values())
        finally:
            done.set()
    assert turns.result() > 5


def test_requests_go_by_shards_and_listings_not_by_clips(s3, distant):
    write_shard("s3://bucket/counted", rows := large_rows(20), dict.fromkeys(rows, "clip"))
    for number in range(30):
        s3[1].put_object(Bucket="bucket", Key=f"people/{number}/clip.wav", Body=b"x" * (number + 1))
    distant.requests.clear()
    examples = Examples([{"audio": pair} for pair in read_index("s3://bucket/counted").items()], 1e9)
    assert len([example["audio"] for example in examples]) == 20 and len(distant.requests) == 4
    stamps = files.stamps([f"s3://bucket/people/{number}/clip.wav" for number in range(31)])
    assert [size for size, _ in stamps] == [*range(1, 31), 0] and len(distant.requests) == 6
    assert stamps[7] == files.stamp("s3://bucket/people/7/clip.wav")


def test_any_range_of_an_object_is_read_as_from_a_file(s3):
    random = np.random.default_rng(0)
    for size in (0, 1, 100, 101, 500):
        files.write("s3://bucket/ranges", content := random.bytes(size))
        found = storage.Object("s3://bucket/ranges", tail=100)
        for start, length in random.integers(0, size + 3, (8, 2)).tolist():
            assert found.seek(start) == start and found.read(length) == content[start : start + length]
        assert found.seek(0, os.SEEK_END) == size and files.is_file("s3://bucket/ranges")


def test_a_forbidden_object_is_one_reject_and_an_expired_token_is_named(s3, distant, corpus, tmp_path):
    for name in ("generated-000-0.mp4", "generated-001-0.mp4"):
        s3[1].upload_file(f"{os.path.dirname(corpus)}/clips/{name}", "bucket", f"some/{name}")
    distant.refused["generated-001"] = 403, "AccessDenied"
    for _ in range(2):
        result = thinslice.preprocess("s3://bucket/some", config="paper-gram", home=tmp_path)
        assert result["clips"] == 1 and [own["file"] for own in result["rejects"]] == ["generated-001-0.mp4"]
    distant.refused["bucket"] = 400, "ExpiredToken"
    status, _, err = cli("check", "s3://bucket/some/labels.csv")
    assert status == 1 and "ExpiredToken" in err and "Renew" in err


def test_a_forbidden_object_is_one_problem_in_predict(s3, distant, model, corpus):
    for name in ("open.mp4", "closed.mp4"):
        s3[1].upload_file(f"{os.path.dirname(corpus)}/clips/generated-000-0.mp4", "bucket", f"new/{name}")
    distant.refused["closed"] = 403, "AccessDenied"
    problems = model.predict(["s3://bucket/new/open.mp4", "s3://bucket/new/closed.mp4"])["problem"]
    assert not problems[0] and "AccessDenied" in problems[1]


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_S3", "AWS_PROFILE"])
def test_the_endpoint_is_found_as_by_awss_own_tools(distant, variable, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"[profile lab]\nendpoint_url = {distant.endpoint}\n")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv(variable, "lab" if variable == "AWS_PROFILE" else distant.endpoint)
    assert storage.endpoint() == distant.endpoint  # before any request
    assert files.read("s3://bucket/ready") == b"yes"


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
    assert status == 0 and list(json.loads(out)["feature_rows"].values()) == [2, 2, 2]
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


@pytest.mark.parametrize(
    ("home", "cause"),
    [("s3://nobucket/home", "NoSuchBucket"), ("gs://bucket/home", "s3://BUCKET"), ("s3:/bucket/home", "s3://BUCKET")],
)
def test_a_mistyped_home_is_refused(s3, home, cause):
    status, _, err = cli("models", "--home", home)
    assert status and cause in err


def test_wrong_credentials_fail_at_once_with_the_cause(s3):
    job = spawn("check", "s3://bucket/ready", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    _, err = job.communicate(timeout=60)
    assert job.returncode == 1 and "SignatureDoesNotMatch" in err and "Traceback" not in err


@pytest.mark.slow
def test_a_server_that_goes_away_is_waited_for(s3):
    server, _ = s3
    server.stop()
    threading.Timer(5, server.start).start()
    files.write("s3://bucket/later", b"kept")
    assert files.read("s3://bucket/later") == b"kept"
