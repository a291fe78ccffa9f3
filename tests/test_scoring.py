"""`predict`, and the same model through Python and MLflow."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import psutil
import pytest
import requests
import safetensors.numpy
from support import (
    SMALL,
    TINY_GRAM,
    cli,
    features,
    free_port,
    is_listening,
    read_csv,
    rows_of,
    speech,
    stills,
    train_here,
    wait_until,
    write_csv,
    write_media,
)

import thinslice
from thinslice.features.audio import Waveform
from thinslice.store.home import DEMO_TABLE
from thinslice.workflows import prediction

TRAITS = ["extraversion", "neuroticism", "agreeableness", "conscientiousness", "openness"]


def test_the_table_of_predictions(model, corpus, tmp_path):
    rows = rows_of(corpus)[:6]
    table = model.predict(write_csv(tmp_path / "t.csv", rows))
    assert list(table.columns[:4]) == ["file", "extraversion", "extraversion_low", "extraversion_high"]
    assert list(table["problem"]) == list(table["note"]) == [""] * 6
    for trait in TRAITS:
        assert ((table[f"{trait}_low"] < table[trait]) & (table[trait] < table[f"{trait}_high"])).all()
        assert np.abs(table[trait] - [float(row[trait]) for row in rows]).mean() < 0.08


@pytest.mark.slow
def test_a_score_depends_on_its_recording_alone(model, corpus, home, tmp_path, monkeypatch):
    table = write_csv(tmp_path / "t.csv", rows_of(corpus)[:4])
    together = model.predict(table)
    alone = model.predict(write_csv(tmp_path / "one.csv", rows_of(corpus)[2:3]))
    assert alone.iloc[0].equals(together.iloc[2])
    monkeypatch.setattr(prediction, "MANY", 4)
    monkeypatch.setattr(prediction, "CLIPS_A_JOB", 1)
    on_ray = pandas.DataFrame(prediction.predict([table], model="joint/1", home=home)["predictions"])
    pandas.testing.assert_frame_equal(on_ray, together, atol=1e-4)


def test_nothing_to_use_gets_a_reason_and_a_lacking_modality_a_note(model, tmp_path):
    random = np.random.default_rng(0)
    write_media(tmp_path / "a silent.wav", sounds=[np.zeros(48_000)], audio="pcm_s16le")
    write_media(tmp_path / "b short.mp4", stills(0.5), [speech(0.5)])
    write_media(tmp_path / "c noise.wav", sounds=[random.normal(0, 0.05, 48_000)], audio="pcm_s16le")
    write_media(tmp_path / "d mute.mp4", stills())
    write_media(tmp_path / "e long.mp4", stills(9))
    table = model.predict(tmp_path)
    assert [problem[:14] for problem in table["problem"]] == [
        "the audio is s",
        "it lasts under",
        "no speech; no ",
        "",
        "",
    ]
    assert table.drop(columns=["file", "problem", "note"])[:3].isna().all(axis=None)
    mute = table.iloc[3]
    assert (
        "scored without audio: no audio track" in mute["note"] and "but the training clips lasted" in table["note"][4]
    )
    assert mute["extraversion_high"] - mute["extraversion_low"] > 1.4 * (
        mute["conscientiousness_high"] - mute["conscientiousness_low"]
    )


def test_a_recording_unlike_the_training_clips_is_flagged(model, tmp_path):
    grain = np.random.default_rng(0).normal(0, 12, (192, 256, 1))
    path = write_media(tmp_path / "a.mp4", [(still + grain).clip(0, 255).astype(np.uint8) for still in stills()])
    assert "unlike the training clips in face" in model.predict(path)["note"][0]


def test_a_language_that_the_model_never_heard_is_flagged(model, corpus, tmp_path):
    rows = [rows_of(corpus)[0] | {"language": "French", "transcript": "Bonjour à tous."}]
    assert "its language (fr)" in model.predict(write_csv(tmp_path / "t.csv", rows))["note"][0]


@pytest.mark.slow
def test_a_clip_played_twice_scores_as_the_clip_does(model, corpus, home, tmp_path):
    train_here(corpus, home, "paper-gram", TINY_GRAM, name="twice")
    row, lossless = rows_of(corpus)[0], {"audio": "flac", "video_options": {"qp": "0"}}
    sound = features(row["file"], [Waveform()])["waveform"].values[:40_000, 0] / 32768
    rows = [
        {
            "file": write_media(tmp_path / f"{times}.mp4", stills(2.5 * times), [np.tile(sound, times)], **lossless),
            "transcript": " ".join([row["transcript"]] * times),
        }
        for times in (1, 2, 12)
    ]
    for scorer in (model, thinslice.load("twice", home=home)):
        scores = scorer.predict(write_csv(tmp_path / "t.csv", rows))[TRAITS]
        assert (scores - scores.iloc[0]).abs().max(axis=None) < 0.02


def test_a_model_of_the_generated_corpus_says_so_with_each_score(corpus, home, tmp_path):
    shutil.copytree(Path(corpus).parent, (tmp_path / DEMO_TABLE).parent)
    train_here(tmp_path / DEMO_TABLE, home, "paper-gram", TINY_GRAM | {"epochs": 1}, name="drawn")
    assert "generated clips" in thinslice.load("drawn", home=home).predict(rows_of(corpus)[0]["file"])["note"][0]


def test_scores_come_back_on_the_users_scale_under_their_names(corpus, home, trained, tmp_path):
    rows = [
        {"file": row["file"], "person": row["person"], "Pitch (1-7)": 1 + 6 * float(row["extraversion"])}
        for row in rows_of(corpus)
    ]
    changes = SMALL | {"modalities": "audio", "epochs": 0}
    table = write_csv(tmp_path / "t.csv", rows)
    train_here(table, home, "joint", changes | {"folds": 0}, ["Pitch (1-7)"], (1, 7), name="own")
    scores = thinslice.load("own", home=home).predict(rows[0]["file"]).iloc[0]
    assert scores["Pitch (1-7)"] == pytest.approx(rows[0]["Pitch (1-7)"], abs=0.6)
    assert np.isnan(scores["Pitch (1-7)_low"]) and "no interval: fewer than 20 people" in scores["note"]
    assert thinslice.evaluate(table, model="own", home=home)["metrics"]["Pitch (1-7)"]["1-MAE"] > 0.9


def test_predict_needs_no_ray_no_corpus_and_no_shards(trained, corpus, home, tmp_path):
    shutil.copytree(home, tmp_path / "moved", ignore=shutil.ignore_patterns("features", "runs", "hashes"))
    shutil.copy(rows_of(corpus)[0]["file"], tmp_path / "-a.mp4")
    code = "import sys, thinslice.cli as cli; status = cli.program(); assert 'ray' not in sys.modules; sys.exit(status)"
    arguments = ["predict", "--model", "joint/1", "--home", "moved", "--out", "out.csv", "--json", "--", "-a.mp4"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    ours = [line.startswith(("Using joint/1", "Scoring 1 clip")) for line in done.stderr.splitlines()]
    assert done.returncode == 0 and all(ours), done.stderr
    assert json.loads(done.stdout)["model"] == "joint/1" and read_csv(tmp_path / "out.csv")[0]["file"] == "./-a.mp4"


def test_a_model_never_scores_with_another_detector_or_format(trained, tmp_path):
    folder = Path(shutil.copytree(trained["bundle"], tmp_path / "bundle"))
    assert sorted(os.listdir(folder)) == ["model.json", "weights.safetensors"]
    assert b"generated-" not in (folder / "model.json").read_bytes()
    manifest = json.loads((folder / "model.json").read_text())
    assert manifest["thinslice"] == thinslice.__version__
    other_detector = json.dumps(manifest).replace('"name": "cascade"', '"name": "yunet-0"')
    for text, message in ((other_detector, "face detector"), (json.dumps(manifest | {"format": 99}), "Upgrade")):
        (folder / "model.json").write_text(text)
        with pytest.raises(thinslice.InputError, match=message):
            thinslice.load(folder)


def test_weights_that_are_cut_short_or_foreign_are_named(trained, tmp_path):
    weights = shutil.copytree(trained["bundle"], tmp_path / "bundle") / "weights.safetensors"
    for content in (weights.read_bytes()[:-100], safetensors.numpy.save({"other": np.zeros(1)})):
        weights.write_bytes(content)
        with pytest.raises(thinslice.InputError, match="weights.safetensors is damaged"):
            assert thinslice.load(weights.parent).state


def test_human_correlations_and_the_profile_in_a_terminal(trained, corpus, home, tmp_path, capsys, monkeypatch):
    table = write_csv(tmp_path / "t.csv", rows_of(corpus)[:1])
    plain, human = (
        json.loads(cli("predict", table, "--model", "joint/1", "--home", home, "--json", *flag)[1])
        for flag in ([], ["--human-correlations"])
    )
    assert 0 < abs(plain["predictions"][0]["openness"] - human["predictions"][0]["openness"]) < 0.1
    from thinslice.cli import show

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show.predict(plain, {})
    assert capsys.readouterr().out.count("█▓") >= 9


@pytest.mark.slow
def test_mlflow_serves_a_recording_and_never_a_path(trained, model, corpus):
    path, port = rows_of(corpus)[0]["file"], free_port()
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": trained["registry"],
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    command = ["mlflow", "models", "serve", "-m", "models:/joint@champion", "--env-manager", "local", "-p", str(port)]
    server = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def ask(record):
        return requests.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [record]}, timeout=120)

    try:
        wait_until(lambda: is_listening(port))
        answer = ask({"recording": base64.b64encode(Path(path).read_bytes()).decode()}).json()["predictions"][0]
        assert answer["agreeableness"] == pytest.approx(model.predict(path)["agreeableness"][0], abs=1e-4)
        assert ask({"file": path}).status_code == 400
        named = ask({"recording": base64.b64encode(path.encode()).decode(), "audio": path, "file": path}).json()[
            "predictions"
        ][0]
        assert named["agreeableness"] is None and "no audio or video" in named["problem"]
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
