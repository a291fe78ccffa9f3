"""Preprocessing through Ray Data, and what it stores."""

import copy
import dataclasses
import difflib
import io
import os
import shutil
import sys

import duckdb
import numpy as np
import pandas
import pytest
import torch
from support import (
    CASCADE,
    DATA,
    ROOT,
    SMALL,
    cli,
    features,
    needs_data,
    rows_of,
    run_of,
    settings,
    speech,
    stills,
    write_csv,
    write_media,
)

import thinslice
from thinslice.config.recipe import load_recipe
from thinslice.corpus.reading import read_corpus
from thinslice.features import frozen
from thinslice.features.audio import Waveform
from thinslice.features.catalog import resolve
from thinslice.features.extractor import FaceDetector, Row
from thinslice.features.face import Faces
from thinslice.features.text import Transcript
from thinslice.features.whisper import spoken_words
from thinslice.media.recording import Sound
from thinslice.models import hub, sources
from thinslice.models.whisper import Decoding
from thinslice.notes import Code
from thinslice.store.examples import Examples
from thinslice.store.home import Home
from thinslice.store.shards import read_index, read_rows, write_shard
from thinslice.workflows.training import training_set

FAST = {"config": "paper-joint", "set": CASCADE}


@pytest.fixture
def small(corpus, tmp_path):
    rows = rows_of(corpus)[:6]
    return [row | {"file": shutil.copy(row["file"], tmp_path / f"{n}.mp4")} for n, row in enumerate(rows)]


def test_nothing_is_computed_twice_and_a_changed_input_always_is(small, tmp_path):
    def computed(rows, **changes):
        return thinslice.preprocess(write_csv(tmp_path / "t.csv", rows), home=tmp_path / "home", **FAST | changes)[
            "computed"
        ]

    assert [computed(small[:4]), computed(small[:4]), computed(small)] == [4, 0, 2]
    renamed = small[0] | {"file": shutil.copy(small[0]["file"], tmp_path / "copy.mp4"), "openness": 0.1}
    assert computed([renamed, *small[1:]]) == 0
    assert computed([small[0] | {"transcript": "Other words."}, *small[1:]]) == 1
    assert computed([row | {"end": 2 if n == 0 else ""} for n, row in enumerate(small)]) == 1
    write_media(small[1]["file"], stills(), [speech()], container="mp4")
    assert computed(small) == 1
    folders = sorted(os.listdir(tmp_path / "home/features"))
    assert [folder.partition("-")[0] for folder in folders] == ["faces", "logmel", "transcript", "voice_cues", "voices"]
    assert [len(pandas.read_parquet(tmp_path / "home/features" / folder)) for folder in folders] == [8, 8, 9, 8, 8]


def test_a_bad_file_is_a_reject_and_the_rest_go_on(small, tmp_path):
    (tmp_path / "0.mp4").write_bytes(b"not a video" * 99)
    os.remove(tmp_path / "1.mp4")
    result = thinslice.preprocess(write_csv(tmp_path / "t.csv", small), home=tmp_path / "home", **FAST)
    assert [reject["reason"][:20] for reject in result["rejects"]] == ["it is no audio or vi", "no such file"]
    assert result["clips"] == 4 and len(pandas.read_csv(result["list"])) == 6
    with open(result["contact_sheet"]) as sheet:
        assert sheet.read().count("data:image/jpeg") == 16


def test_training_names_the_clips_with_neither_words_nor_a_face(corpus, home, trained, tmp_path, capsys):
    noise = write_media(tmp_path / "hiss.mp4", sounds=[np.random.default_rng(0).normal(0, 0.05, 32_000)])
    table = write_csv(
        tmp_path / "t.csv", [rows_of(corpus)[0] | {"file": noise, "transcript": ""}, *rows_of(corpus)[1:]]
    )
    training_set(read_corpus(table), load_recipe("joint", SMALL), Home.at(shutil.copytree(home, tmp_path / "h")))
    assert f"no words or face, was found in 1 clip, used as rated: {noise}." in capsys.readouterr().err


def test_training_stops_when_many_clips_are_rejected(corpus, home, tmp_path):
    rows = rows_of(corpus)[:40]
    for number, row in enumerate(rows[:15]):
        row["file"] = tmp_path / f"{number}.mp4"
        row["file"].touch()
    status, _, err = cli("train", write_csv(tmp_path / "t.csv", rows), "--config", "paper-gram", "--home", home)
    assert status == 2 and "15 of 40 clips cannot be used" in err and "the file is empty" in err


def test_pandas_and_duckdb_read_the_shards(corpus, home, trained):
    folder = thinslice.preprocess(corpus, home=home, set=SMALL)["features"]["audio_states"]
    names = {"folder": folder}
    exec((ROOT / "docs/storage.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["values"].shape == (2, 384)
    assert duckdb.sql(f"SELECT count(DISTINCT key), min(len(summary)) FROM '{folder}/*.parquet'").fetchall()[0] == (
        100,
        4 * 384,
    )


@pytest.mark.parametrize(("config", "changes"), [("joint", SMALL), ("paper-joint", CASCADE), ("paper-gram", {})])
def test_features_at_predict_time_equal_those_in_the_shards(corpus, home, trained, config, changes):
    prepared = run_of(corpus, home, config, changes).data
    clip, stored = prepared.corpus.clips[3], Examples(prepared.locations)[3]
    for modality, extractor in prepared.extractors.items():
        fresh = features(clip.file, [extractor], transcript=clip.transcript, language=clip.language)
        for field in dataclasses.fields(Row):
            np.testing.assert_equal(getattr(fresh[extractor.kind], field.name), getattr(stored[modality], field.name))


def test_streamed_rows_equal_those_in_memory_and_memory_is_capped(corpus, home):
    locations = run_of(corpus, home, "paper-gram", {}).data.locations
    whole, streamed = Examples(locations, 1e9), Examples(locations, 100_000)
    for position in np.random.default_rng(0).permutation(len(locations)):
        np.testing.assert_equal(streamed[position]["audio"].values, whole[position]["audio"].values)
    assert streamed.streaming and not whole.streaming and 0 < sum(row.size for row in streamed.kept.values()) <= 100_000


@pytest.mark.parametrize("seed", range(10))
def test_rows_come_back_from_a_shard_as_they_went_in(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows = {
        f"key{n}": Row(
            seconds=random.random(),
            values=random.normal(size=(random.integers(1, 4000), 80)).astype(random.choice(["float16", "int16"]))
            if n % 3
            else None,
            summary=random.normal(size=7).astype(np.float32) if n % 2 else None,
            images=[random.bytes(9) for _ in range(n % 4)],
            notes=[Code.TURNED(lying="upside down"), Code.SECOND_FACE()][: n % 3],
            times=random.random((n, 2)).astype(np.float32) if n else None,
            text="=é\n" * n,
        )
        for n in range(random.integers(1, 12))
    }
    write_shard(str(tmp_path), rows, dict.fromkeys(rows, "clip"))
    for key, entry in read_index(str(tmp_path)).items():
        np.testing.assert_equal(vars(read_rows(entry.shard, [entry.group])[key]), vars(rows.pop(key)))
    assert not rows


def test_the_detector_is_part_of_the_key():
    cascade, yunet = (Faces(detector=FaceDetector.of(weights)) for weights in (b"", b"weights"))
    assert cascade.folder != yunet.folder


def test_a_face_model_that_is_none_is_refused(corpus, tmp_path):
    status, _, err = cli(
        "preprocess",
        corpus,
        "--config",
        "paper-joint",
        "--home",
        tmp_path,
        *settings(CASCADE | {"face_model": sys.executable}),
    )
    assert status == 2 and "cannot run" in err


def test_an_encoder_in_a_folder_is_keyed_by_its_weights(tmp_path):
    hub = sources.pin("timm/mobilenetv3_small_100.lamb_in1k", "face")
    shutil.copytree(sources.folder(hub), tmp_path / "own")
    path = write_media(tmp_path / "a.mp4", stills())
    own, theirs = (
        resolve(load_recipe("joint", CASCADE | {"face.encoder": name}), ["face"])
        for name in (str(tmp_path / "own"), hub.name)
    )
    np.testing.assert_equal(*(features(path, named.values())["face_states"].summary for named in (own, theirs)))
    assert own["face"].encoder.revision != hub.revision and len(hub.revision) == 40
    with pytest.raises(thinslice.InputError, match="For audio, use one of"):
        sources.pin(hub.name, "audio")


def transcript(path, model="openai/whisper-base", **description):
    return features(path, [Transcript(speech=sources.pin(model, "speech"))], **description)["transcript"]


@pytest.mark.parametrize("seed", range(20))
def test_windows_cover_a_clip_and_are_the_same_when_it_is_played_twice(seed):
    random = np.random.default_rng(seed)
    length, size = int(random.integers(2, 3000)), int(random.integers(20, 200))
    once, twice = (hub.looped(torch.arange(length).repeat(times), size) for times in (1, 2))
    assert set(once.flatten().tolist()) == set(range(length)) and once.unique(dim=0).equal(twice.unique(dim=0))
    sound = Sound(io.BytesIO(np.arange(length, dtype=np.int16).tobytes()))
    assert (
        32768 * np.stack([sound.looped(start, size) for start in hub.window_starts(length, size)]) == once.numpy()
    ).all()


def test_silence_noise_and_music_have_no_transcript(tmp_path):
    random, time = np.random.default_rng(0), np.arange(96_000) / 16_000
    phase = 2 * np.pi * np.cumsum(np.repeat(220 * 2 ** (random.choice([0, 2, 4, 5, 7, 9], 15) / 12), 6400)) / 16_000
    tune = 0.1 * sum(np.sin(k * phase) / k for k in range(1, 6)) * np.exp(-5 * (time % 0.4))
    for name, sound in {"silence": 0 * time, "noise": random.normal(0, 0.03, len(time)), "tune": tune}.items():
        row = transcript(write_media(tmp_path / f"{name}.flac", sounds=[sound], audio="flac"))
        assert row.text == "" and row.problem


@needs_data
def test_real_speech_is_transcribed_in_its_language_and_past_30_seconds(tmp_path):
    french = transcript(DATA / "sspnet/Audio_clips/cut_feb0101-guest-1-5.wav")  # it starts in the middle of a word
    assert french.language == "fr" and "ancien président" in french.text
    clips = sorted((DATA / "first-impressions/clips").iterdir())
    waves = [features(clip, [Waveform()])["waveform"].values[:, 0] / 32768 for clip in clips]
    row = transcript(write_media(tmp_path / "a.flac", sounds=[np.concatenate(waves)], audio="flac"))
    assert row.seconds > 39 and row.language == "en"
    assert all(words in row.text for words in ("hard workout", "another video", "Christmas", "question was from"))
    starts = dict(zip(row.text.split(), row.times[:, 0], strict=True))
    first, second = np.cumsum([len(wave) / 16_000 for wave in waves])[:2]
    assert (np.diff(row.times[:, 0]) >= 0).all() and row.times.max() <= row.seconds + 0.1
    assert next(time for word, time in starts.items() if "workout" in word) < first
    assert second < next(time for word, time in starts.items() if "question" in word)


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("♪ Hello, I am Ada.", "Hello, I am Ada."),
        ("♪♪ Hello. ♪♪ Goodbye.", "Hello. Goodbye."),
        ("♪ la la ♪ ♪ la ♪ Hello. [Applause]", "Hello."),
    ],
)
def test_speech_after_music_is_kept(caption, words):
    assert spoken_words(caption) == words


def test_tokens_that_are_queued_ahead_as_on_a_gpu_change_nothing():
    transcriber = copy.copy(frozen.transcriber(sources.pin("openai/whisper-tiny", "speech"), True))
    wave, found = torch.from_numpy(speech(5).astype(np.float32)), []
    with torch.inference_mode():
        encoded = transcriber.encoder.padded(wave.to(transcriber.device))
        for transcriber.tokens_a_sync in (1, 8):
            prompt = [transcriber.start, transcriber.languages["en"], *transcriber.task, transcriber.no_timestamps]
            found.append(
                transcriber._greedy(Decoding(transcriber.decoder, transcriber.heads, *encoded), prompt, 5, True)
            )
    assert found[0] == found[1] and found[0][0]


@needs_data
def test_a_sample_of_the_padding_gives_the_words_of_all_of_it(monkeypatch):
    paths = sorted((DATA / "sspnet/Audio_clips").iterdir())[7::250]
    sampled = [transcript(path).text for path in paths]
    monkeypatch.setattr("thinslice.models.whisper.MARGIN", 1500)
    whole = [transcript(path).text for path in paths]
    assert difflib.SequenceMatcher(None, " ".join(sampled), " ".join(whole), autojunk=False).ratio() > 0.9


@needs_data
def test_speech_with_more_tokens_than_the_limit_is_transcribed_to_its_end(monkeypatch):
    path = DATA / "sspnet/Audio_clips/cut_feb0101-guest-1-5.wav"
    whole = transcript(path).text
    monkeypatch.setattr("thinslice.features.whisper.MAX_TOKENS", 30)
    assert len(hub.tokenizer(sources.pin("openai/whisper-base", "speech")).encode(whole)) > 40
    assert len(transcript(path).text) > 0.85 * len(whole)
