"""Each cue finds what was planted, and pitch agrees with Praat. All but the real corpora's recordings are generated."""

import io

import numpy as np
import pandas
import parselmouth
import pytest
from support import CASCADE, DATA, cli, features, needs_data, speech, write_csv, write_media

import thinslice
from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip
from thinslice.demo.media import Looks, portrait
from thinslice.features.catalog import resolve
from thinslice.features.cues import CUES, FACE, VOICE, cue_extractors, cues_of
from thinslice.media.prosody import measure_prosody
from thinslice.media.recording import RATE, Sound, pcm


def prosody(wave):
    return measure_prosody(Sound(io.BytesIO(pcm(wave))))


def measured(path, modality, changes=CASCADE, **description):
    (own,) = cue_extractors(resolve(load_recipe("joint", changes), [modality]).values())
    summary = features(path, [own], **description)[own.kind].summary
    return dict(zip(VOICE if modality == "audio" else FACE, summary, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_planted_pitch_pace_and_pauses_are_found(seed):
    random = np.random.default_rng(seed)
    pitch, pace, pauses = random.uniform(80, 280), random.integers(3, 7), random.integers(0, 4)
    silence = random.normal(0, 0.002, RATE // 2)
    parts = [part for n in range(pauses + 1) for part in (silence, speech(2, n, pitch=pitch, pace=pace))][1:]
    found, seconds = prosody(np.concatenate(parts)), 2 + 2.5 * pauses
    assert found.pitch_hz == pytest.approx(pitch, rel=0.03)
    assert found.speech_rate == pytest.approx(2 * (pauses + 1) * pace / seconds, rel=0.1)
    assert found.pauses_per_minute == pytest.approx(60 * pauses / seconds)
    assert found.pause_share == pytest.approx(0.5 * pauses / seconds, abs=0.04)


@pytest.mark.parametrize("step", [3, 6, 10])
def test_planted_range_loudness_and_noise_are_found(step):
    steady = speech(4, pitch=120)
    plain, higher = prosody(steady), prosody(np.concatenate([steady, speech(4, pitch=120 * 2 ** (step / 12))]))
    assert plain.pitch_range_semitones < 2 and higher.pitch_range_semitones == pytest.approx(step + 1.4, abs=0.7)
    uneven = prosody(np.concatenate([steady, steady * 10 ** (-step / 20)]))
    assert uneven.loudness_sd_db == pytest.approx(np.hypot(plain.loudness_sd_db, step / 2), abs=0.3)
    envelope = np.convolve(steady**2, np.ones(400) / 400, "same") ** 0.5
    breathy = steady + envelope * np.random.default_rng(0).normal(0, 10 ** (-(step + 3) / 20), len(steady))
    assert prosody(breathy).harmonicity_db == pytest.approx(step + 3, abs=2) and plain.harmonicity_db > 16


def test_noise_has_no_prosody_and_fillers_come_from_the_tables_transcript():
    assert np.isnan(prosody(np.random.default_rng(0).normal(0, 0.05, 2 * RATE))).all()
    clips = [
        Clip("", transcript="Um, I, uh, umpire at summer games, erm"),
        Clip("", transcript="um acht", language="de"),
        Clip(""),
    ]
    np.testing.assert_equal(
        [cues_of(clip, ())[CUES.index("fillers_per_100_words")] for clip in clips], [37.5, 0, np.nan]
    )


@pytest.mark.parametrize("speed", [0.0, 0.2, 0.4])
def test_planted_head_movement_is_found(tmp_path, speed):
    size = 0.36 * 288
    shifts = [speed * size * (abs(n / 6 - 2) - 1) for n in range(24)]
    pictures = [portrait(Looks(), 384, 288, (0.8 * own, 0.6 * own)) for own in shifts]
    found = measured(write_media(tmp_path / "a.mp4", pictures), "face")
    assert found["head_movement"] == pytest.approx(speed, abs=0.08) and np.isnan(found["facing_camera"])


def test_a_drawn_smile_is_judged_as_one(tmp_path):
    paths = (write_media(tmp_path / f"{n}.mp4", [portrait(Looks(smile=n))] * 7) for n in (0.2, 1.0))
    plain, smiling = (measured(path, "face")["smiling"] for path in paths)
    assert smiling > plain + 0.2


@needs_data
def test_pitch_agrees_with_praat_and_cues_are_the_rated_persons(tmp_path):
    paths = sorted((DATA / "sspnet/Audio_clips").glob("*.wav"))[3::32]
    sounds = [parselmouth.Sound(str(path)).resample(RATE) for path in paths]
    tracks = [sound.to_pitch().selected_array["frequency"] for sound in sounds]
    ours, praats = [prosody(own.values[0]).pitch_hz for own in sounds], [np.median(own[own > 0]) for own in tracks]
    assert np.corrcoef(ours, praats)[0, 1] > 0.95
    low, high = (sounds[n].values[0] for n in np.argsort(ours)[[1, -2]])
    path = write_media(tmp_path / "a.wav", sounds=[np.concatenate([low, high[: 5 * RATE]])], audio="pcm_s16le")
    first, second = measured(path, "audio"), measured(path, "audio", speaks_at=12.5)
    assert (first["talking_share"], second["talking_share"]) == pytest.approx((2 / 3, 1 / 3), abs=0.07)
    assert (first["pitch_hz"], second["pitch_hz"]) == pytest.approx(np.sort(ours)[[1, -2]], rel=0.1)


def test_export_has_every_clip_with_or_without_labels(tmp_path):
    (tmp_path / "clips").mkdir()
    for pitch in (100, 200):
        write_media(tmp_path / f"clips/={pitch}.wav", sounds=[speech(2, pitch=pitch)], audio="pcm_s16le")
    (tmp_path / "clips/empty.wav").touch()
    names = ["=100.wav", "empty.wav", "=200.wav"]
    rows = [{"file": f"clips/{name}", "person": name, "openness": n + 1} for n, name in enumerate(names)]
    home, changes = tmp_path / "home", CASCADE | {"audio.encoder": "openai/whisper-tiny", "modalities": "audio"}
    options = {"home": home, "set": changes, "out": tmp_path / "out.parquet"}
    assert (
        thinslice.export(write_csv(tmp_path / "t.csv", rows), scale=(1, 5), embeddings=True, **options)["rejected"] == 1
    )
    table = pandas.read_parquet(tmp_path / "out.parquet")
    assert list(table["openness"]) == [1, 2, 3] and list(table["problem"]) == ["", "the file is empty", ""]
    np.testing.assert_allclose(table["pitch_hz"], [100, np.nan, 200], rtol=0.03)
    assert table["audio_1535"].notna().tolist() == [True, False, True]
    for source in (tmp_path / "clips", write_csv(tmp_path / "t.csv", [{"file": row["file"]} for row in rows])):
        assert thinslice.export(source, **options)["clips"] == 3
        assert sorted(pandas.read_parquet(tmp_path / "out.parquet")["pitch_hz"].dropna()) == list(
            table["pitch_hz"].dropna()
        )
    clashing = [{"file": row["file"], "smiling": "yes"} for row in rows]
    thinslice.export(write_csv(tmp_path / "t.csv", clashing), **options)
    assert list(pandas.read_parquet(tmp_path / "out.parquet")["smiling_input"]) == ["yes"] * 3
    rated = [{"file": row["file"], "smiling": n / 2} for n, row in enumerate(rows)]
    thinslice.export(write_csv(tmp_path / "t.csv", rated), traits=["smiling"], **options)
    assert list(pandas.read_parquet(tmp_path / "out.parquet")["smiling_rated"]) == [0, 0.5, 1]
    assert cli("export", tmp_path / "t.csv", "--out", tmp_path / "t.csv")[0] == 2
