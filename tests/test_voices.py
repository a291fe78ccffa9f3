"""Finding the rated person's speech. The voices are generated, except in the tests that need the real corpora."""

import os
import subprocess
import sys

import numpy as np
import pytest
from people import ANNA, BEN, FINDER, HEARD, RATE, interview, tone, wav
from support import DATA, features, needs_data, speech

from thinslice.analysis.calibration import Calibration
from thinslice.features.audio import Waveform
from thinslice.features.extractor import PersonFinder
from thinslice.media import diarization
from thinslice.media.speech import Pieces


def heard(path, extractor=HEARD, **description):
    return features(path, [extractor], **description)["waveform"]


def level(row):
    return 20 * np.log10(row.values.std() / 32768)


@pytest.mark.parametrize(("before", "after", "gain"), [(0, 0, 1), (3, 3, 1), (25, 0, 0.03), (1, 14, 3)])
def test_the_silence_around_speech_and_its_level_do_not_count(tmp_path, before, after, gain):
    row = heard(wav(tmp_path, gain * np.concatenate([tone(before), speech(4, **ANNA), tone(after)])))
    np.testing.assert_allclose(row.times, [[before, before + 4]], atol=0.15)
    assert level(row) == pytest.approx(-26, abs=0.2) and row.note == "" and before < row.speaks_at < before + 4


def test_a_recipe_can_keep_the_level(tmp_path):
    kept = Waveform(person=PersonFinder(segmenter=FINDER.segmenter, keep_level=True))
    loud, quiet = (heard(wav(tmp_path, gain * speech(3)), kept) for gain in (1, 0.1))
    assert level(loud) - level(quiet) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize(("gap", "seconds"), [(0.8, 6.8), (6, 6)])
def test_a_pause_is_kept_and_a_wait_is_dropped(tmp_path, gap, seconds):
    row = heard(wav(tmp_path, np.concatenate([speech(3, **ANNA), tone(gap), speech(3, 1, **ANNA)])))
    assert row.seconds == pytest.approx(seconds, abs=0.25)


def test_the_person_who_speaks_most_is_taken_unless_speaks_at_names_another(tmp_path):
    path = wav(tmp_path, interview([(BEN, 3), (ANNA, 5), (BEN, 3), (ANNA, 5)]).sum(0))
    most, named = heard(path), heard(path, speaks_at=1.0)
    np.testing.assert_allclose(most.times, [[3.5, 8.5], [12.5, 17.5]], atol=0.3)
    np.testing.assert_allclose(named.times, [[0, 3], [9, 12]], atol=0.3)
    assert most.note == f"2 people speak: took the one who speaks at {most.speaks_at:g} s, for 10 s"
    assert most.sound_hash != named.sound_hash
    np.testing.assert_equal(heard(path, speaks_at=most.speaks_at).values, most.values)
    assert heard(path, speaks_at=40.0).why.startswith("nobody speaks at 40 s; the recording has speaks_at=")


def test_a_toss_up_lists_times_that_name_each_person(tmp_path):
    path = wav(tmp_path, interview([(BEN, 4), (ANNA, 4), (BEN, 4), (ANNA, 4)]).sum(0))
    row = heard(path)
    assert row.values is None and row.why.startswith("nobody clearly speaks most")
    times = [float(part.split()[0]) for part in row.why.split("speaks_at=")[1:]]
    assert sorted(round(heard(path, speaks_at=time).times[0, 0] / 4.5) for time in times) == [0, 1]


def test_on_their_own_channel_the_other_voice_bleeds_in_and_is_left_out(tmp_path):
    anna, ben = interview([(ANNA, 3), (BEN, 6), (ANNA, 3), (BEN, 6)])
    row = heard(wav(tmp_path, np.stack([ben + 0.08 * anna, anna + 0.08 * ben])), audio="channel 2")
    np.testing.assert_allclose(row.times, [[0, 3], [10, 13]], atol=0.3)


def test_a_sound_without_a_voice_says_so(tmp_path):
    row = heard(wav(tmp_path, 100 * tone(3)))
    assert (row.note, row.speaks_at, row.seconds) == ("no voice was found, so all of the sound was used", None, 3)


@pytest.mark.parametrize("seed", range(5))
def test_voices_keep_their_numbers_across_the_blocks_of_an_hour(seed):
    random, blocks, truth = np.random.default_rng(seed), [], []
    centres = 1.2 * random.normal(size=256) + random.normal(size=(random.integers(1, 5), 256))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    for number in range(30):
        truth.append(np.repeat(random.integers(len(centres), size=12), 6))
        starts = (120 * number + 1.6 * np.arange(72)) * RATE
        embeddings = centres[truth[-1]] + random.normal(0, 0.036, (72, 256))
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        spans = np.stack([starts, starts + 1.5 * RATE], 1)
        blocks.append(Pieces(spans, embeddings, np.zeros(72), np.ones(72), np.zeros((72, 1, 3))))
    pairs = set(zip(np.concatenate(truth), diarization.label_voices(blocks), strict=True))
    assert len(pairs) == len({voice for _, voice in pairs}) == len(centres)


def test_intervals_for_short_clips_hold_and_are_withheld_below_what_was_measured():
    random = np.random.default_rng(0)

    def slice_errors(seconds, count):
        return random.normal(0, 0.1 * np.sqrt(1 / seconds - 1 / 10), (count, 2))

    calibration = Calibration((0.05 * 1.645,) * 2).widened({own: slice_errors(own, 400) for own in (2, 5)}, 10)
    for seconds in (2, 3, 7, 10):
        scores = 0.5 + random.normal(0, 0.05, (4000, 2)) + slice_errors(seconds, 4000)
        _, low, high = calibration.apply(scores, seconds=np.full(4000, seconds))
        assert np.mean((low < 0.5) & (high > 0.5)) == pytest.approx(0.9, abs=0.025)
    assert np.isnan(calibration.apply(np.full(2, 0.5), seconds=1)[1]).all() and calibration.is_too_brief(1)
    np.testing.assert_equal(calibration.apply(np.full(2, 0.5), seconds=60), calibration.apply(np.full(2, 0.5)))


def test_onnx_runtimes_telemetry_is_off_before_it_is_imported():
    code = """
import os, sys
from thinslice.media import speech
class Watch:
    def find_spec(self, name, *rest):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY") != "1")
sys.meta_path.insert(0, Watch())
speech.session(speech.EMBEDDER)
sys.exit("it was imported before")
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", code], env=env).returncode == 0


@needs_data
def test_real_speakers_are_told_apart_and_a_second_of_speech_is_speech(tmp_path):
    clips = sorted((DATA / "sspnet/Audio_clips").glob("*.wav"))
    person, other = (features(clips[n], [Waveform()])["waveform"].values[:, 0] / 32768 for n in (0, 300))
    row = heard(wav(tmp_path, np.concatenate([other[: 3 * RATE], tone(0.4), person, tone(0.4), other[-3 * RATE :]])))
    np.testing.assert_allclose(row.times, [[3.4, 13.4]], atol=0.4)
    second = heard(wav(tmp_path, person[RATE : 2 * RATE]))
    assert second.note == second.why == "" and second.speaks_at is not None
