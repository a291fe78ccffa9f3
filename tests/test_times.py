"""A clip is a list of segments, and its features know where in the recording they lie."""

import numpy as np
import pytest
from support import PLAIN, SMALL, features, speech, stills, write_media

from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Segment
from thinslice.demo.media import Looks
from thinslice.features.audio import Waveform
from thinslice.features.catalog import resolve

SEGMENTS = (Segment(1, 3), Segment(6, 8))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    pictures = stills(3) + stills(3, looks=Looks(skin=(170, 120, 90))) + stills(3)
    return write_media(tmp_path_factory.mktemp("times") / "a.mkv", pictures, [speech(9)], audio="flac")


def test_segments_are_joined_and_keep_their_times(recording):
    rows, whole = features(recording, [*PLAIN, Waveform()], segments=SEGMENTS), features(recording, [Waveform()])
    np.testing.assert_allclose(rows["logmel"].times, SEGMENTS, atol=0.002)
    expected = np.concatenate([whole["waveform"].values[16_000 * start : 16_000 * end] for start, end in SEGMENTS])
    assert rows["waveform"].values.shape == expected.shape and rows["logmel"].seconds == rows["faces"].seconds == 4
    np.testing.assert_allclose(rows["faces"].times[:, 0], [*(1 + np.arange(6) / 3), *(6 + np.arange(6) / 3)], atol=0.01)
    assert abs(rows["waveform"].values.std() / expected.std() - 1) < 0.01


def test_each_step_of_a_frozen_encoder_starts_and_ends_in_a_segment(recording):
    extractors = resolve(
        load_recipe("joint", SMALL | {"audio.window_seconds": 1, "whole_clip": False}), ["audio", "face"]
    )
    rows = features(recording, extractors.values(), segments=SEGMENTS)
    for row in (rows["audio_states"], rows["face_states"]):
        inside = [(row.times > start - 0.01) & (row.times < end + 0.01) for start, end in SEGMENTS]
        assert len(row.times) == len(row.values) > 7 and (inside[0] | inside[1]).all() and all(map(np.any, inside))
