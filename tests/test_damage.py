"""A damaged or read-only home, and failures that pass: each mends itself, or names the file and the remedy."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import TINY_GRAM, cli, rows_of, settings, spawn, speech, train_here, write_csv, write_media

import thinslice
from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip
from thinslice.errors import Damaged, Transient
from thinslice.features.audio import Mfcc
from thinslice.features.catalog import resolve
from thinslice.features.extractor import Row
from thinslice.models import sources
from thinslice.notes import Code
from thinslice.store import shards
from thinslice.store.home import Home
from thinslice.store.jobs import missing_work
from thinslice.store.migration import folder_of
from thinslice.store.people import Identified
from thinslice.workflows.models import models

RECIPE = TINY_GRAM | {"epochs": 2}


@pytest.fixture(scope="module")
def sound_home(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    table = write_csv(folder / "t.csv", rows_of(corpus)[:30])
    result = train_here(table, str(folder / "home"), "paper-gram", RECIPE, name="m")
    return folder / "home", table, result


@pytest.fixture
def own(sound_home, tmp_path):
    return shutil.copytree(sound_home[0], tmp_path / "home")


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zero(path):
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(2000))


def train(sound_home, home):
    return cli("train", sound_home[1], "--config", "paper-gram", *settings(RECIPE), "--name", "m", "--home", home)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("models/m/*/weights.safetensors", zero),
        ("models/m/*/model.json", cut),
        ("models/m/aliases.json", cut),
        ("models/m/[0-9a-f]*[0-9a-f].json", cut),
        ("models/m/aliases.json", lambda path: path.write_text("[]")),
        ("models/m/*/model.json", lambda path: path.write_text("{}")),
        ("hashes/*", cut),
        ("runs/*/work/final/weights.safetensors", cut),
    ],
)
def test_what_can_be_made_again_mends_itself(sound_home, own, pattern, damage):
    path, clip = next(own.glob(pattern)), rows_of(sound_home[1])[0]["file"]
    (bundle,) = own.glob("models/m/*/weights.safetensors")
    weights, scores = bundle.read_bytes(), thinslice.load("m", home=own).predict(clip)
    damage(path)
    for folder in ("hashes", "people", "forgotten", "models", "models/m", "runs"):
        (own / folder).mkdir(exist_ok=True)
        (own / folder / "Thumbs.db").write_bytes(b"\xd0\xcf")
    assert thinslice.load("m", home=own).predict(clip).equals(scores)
    status, out, err = train(sound_home, own)
    assert status == 0 and "Registered m/1. m/1 is the champion." in out and bundle.read_bytes() == weights, err
    assert "damaged" not in train(sound_home, own)[2]


@pytest.mark.parametrize(
    ("pattern", "remedy"), [("mlflow.db", "delete it"), ("people/*", "Delete it"), ("features/*/*", "Delete it")]
)
def test_other_damage_is_named_and_its_remedy_works(sound_home, own, pattern, remedy):
    cut(path := next(own.glob(pattern)))
    status, _, err = train(sound_home, own)
    assert status == 2 and f"{path} is damaged" in err and remedy in err
    path.unlink()
    assert "Registered m/1." in train(sound_home, own)[1]


def test_zeroed_weights_never_score(own):
    for path in own.rglob("weights.safetensors"):
        zero(path)
    for reference in ("m", next(own.glob("models/m/*/model.json")).parent):
        with pytest.raises(Damaged, match="is damaged"):
            assert thinslice.load(reference, home=own).state


def test_a_damaged_note_of_a_forgotten_person_is_rebuilt(sound_home, own):
    thinslice.forget("generated-001", home=own)
    cut(note := next(own.glob("forgotten/*")))
    assert thinslice.preprocess(sound_home[1], config="paper-gram", home=own)["clips"] == 28
    assert len(json.loads(note.read_text())["clips"]) == 2


def test_any_name_of_a_trait_is_registered_and_a_bad_bundle_blocks_no_other(sound_home, own, tmp_path):
    names = ["warm/", "../a//b", "=x", "é" * 300]
    rows = [
        {"file": row["file"], "person": row["person"]} | dict.fromkeys(names, row["openness"])
        for row in rows_of(sound_home[1])
    ]
    for epochs in (1, 2):
        result = train_here(
            write_csv(tmp_path / "t.csv", rows), str(own), "paper-gram", RECIPE | {"epochs": epochs}, names
        )
    cut(shutil.copytree(result["bundle"], own / "models/broken/abc") / "model.json")
    assert [row["model"] for row in models(home=own)["versions"]] == ["m/1", "t/1", "t/2"]


@pytest.mark.parametrize("lacking", [None, "mlflow.db", "models"])
def test_a_read_only_home_scores_by_name(sound_home, own, lacking):
    if lacking:
        shutil.move(own / lacking, own.parent)
    subprocess.run(["chmod", "-R", "a-w", own], check=True)
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.getuid() == 0)
    command = [sys.executable, "-m", "thinslice", "predict", rows_of(sound_home[1])[0]["file"], "--home", own]
    done = subprocess.run([*unprivileged, *command, "--model", "m"], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", own], check=True)
    assert done.returncode == 0 and "1 of 1 clip scored by m/1" in done.stderr, done.stderr


def test_a_file_whose_name_is_not_utf_8_is_scored(own, tmp_path):
    (tmp_path / "new").mkdir()
    write_media(tmp_path / "new" / os.fsdecode(b"caf\xe9.mp4"), sounds=[speech()], container="mp4")
    assert cli("predict", tmp_path / "new", "--model", "m", "--home", own, "--out", tmp_path / "out.xlsx")[0] == 0
    assert thinslice.preprocess(tmp_path / "new", config="paper-gram", home=own)["clips"] == 1


def test_a_stall_is_not_stored_and_one_that_format_1_stored_is_tried_again(tmp_path):
    home, clip = Home(str(tmp_path)), Identified(Clip("a.wav"), "id", ("", ""), {"audio": "key"}, 1)
    folder = home.features(folder_of(Mfcc()))

    def jobs():
        return missing_work(home, [clip], {Mfcc(): shards.read_index(folder)})

    stall = Transient("the decoder hung on it for 60 s")
    assert str(jobs()[0].finish([(stall, stall)]).failed[Mfcc()]["key"].facts.problem) == str(stall) and jobs()
    shards.write_shard(folder, {"key": Row(problem=Code.UNREADABLE(reason=str(stall)))}, {"key": "id"})
    assert not jobs()
    (shard,) = Path(folder).iterdir()
    old = pq.read_table(shard).drop_columns(["codes", "times"])
    pq.write_table(old.replace_schema_metadata({"thinslice_format": "1"}), shard)
    assert jobs()


@contextmanager
def broken_hub():
    """A server that answers for any file, and breaks off in the middle of it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for name, value in (("X-Repo-Commit", "a" * 40), ("ETag", '"b"'), ("Content-Length", "1000")):
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_HEAD

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_half_cached_model_and_a_broken_download_are_named(corpus, tmp_path):
    snapshot = Path(sources.folder(sources.pin("openai/whisper-tiny", "speech")))
    copy = tmp_path / "hub" / snapshot.parents[1].name
    shutil.copytree(snapshot.parents[1] / "refs", copy / "refs")
    (folder := copy / "snapshots" / snapshot.name).mkdir(parents=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to(snapshot / name)
    with pytest.raises(thinslice.InputError, match="lacks a tokenizer"):
        sources.pin(str(folder), "speech")
    command = "preprocess", corpus, "--config", "paper-joint", "--set", "modalities=text", "--home", tmp_path / "home"
    with broken_hub() as endpoint:
        for hub in ({"HF_HUB_OFFLINE": "1"}, {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": endpoint}):
            environment = os.environ | hub | {"HF_HUB_CACHE": str(tmp_path / "hub")}
            job = spawn(*command, "--set", "speech_model=openai/whisper-tiny", env=environment)
            err = job.communicate()[1]
            assert job.returncode == 2 and "whisper-tiny" in err and "Traceback" not in err, err
    assert not (tmp_path / "home/features").exists()


def test_a_home_keeps_its_face_detector_when_the_hub_comes_back(tmp_path, monkeypatch):
    recipe = load_recipe("paper-joint")
    for first, later in ((b"", b"weights"), (b"weights", b"")):
        for available in (first, later):
            monkeypatch.setattr("thinslice.features.catalog._yunet", lambda download, available=available: available)
            assert (
                resolve(recipe, ["face"], pin_file=str(tmp_path / f"{len(first)}.json"))["face"].detector.weights
                == first
            )
