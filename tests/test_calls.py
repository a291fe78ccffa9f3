"""Finding the rated person's face. The faces are generated, except in the test that needs the real corpora."""

import dataclasses

import av
import cv2
import numpy as np
import pytest
from people import ANNA, ANNAS_ROOM, BEN, BENS_ROOM, FPS, HEARD, SEEN, interview, talking, video, whose
from support import DATA, features, needs_data, speech, write_media

from thinslice.demo.media import portrait
from thinslice.features.audio import Waveform
from thinslice.media.panes import Pane, without_bars

ANNAS, BENS = interview([(BEN, 3), (ANNA, 4), (BEN, 2), (ANNA, 4)])


@pytest.fixture(scope="module")
def cameras():
    return talking(ANNAS_ROOM, ANNAS), talking(BENS_ROOM, BENS)


@pytest.fixture(scope="module")
def call(cameras, tmp_path_factory):
    """Ben on the left, and Anna on the right."""
    pictures = [np.hstack([ben, anna]) for anna, ben in zip(*cameras, strict=True)]
    return video(tmp_path_factory.mktemp("call") / "call.mp4", pictures, ANNAS + BENS)


@pytest.mark.parametrize(
    ("description", "who", "seconds"),
    [({}, "anna", 8), ({"speaks_at": 1.0}, "ben", 5), ({"face_region": (0, 0, 0.5, 1)}, "ben", 5)],
)
def test_side_by_side_each_choice_picks_both_the_voice_and_the_face(call, description, who, seconds):
    rows = features(call, [HEARD, SEEN], **description)
    assert whose(rows["faces"]) == {who} and rows["waveform"].seconds == pytest.approx(seconds, abs=0.5)
    assert len(rows["faces"].images) == pytest.approx(3 * seconds, abs=3)
    alone = features(call, [HEARD], **description)["waveform"]
    np.testing.assert_equal(alone.values, rows["waveform"].values)


def test_a_face_that_never_speaks_gets_neither_of_two_voices(tmp_path):
    path = video(tmp_path / "a.mp4", talking(ANNAS_ROOM, 0 * ANNAS), ANNAS + BENS)
    assert features(path, [HEARD], face_region=(0, 0, 1, 1))["waveform"].why.startswith("no voice clearly goes with")


def test_a_persons_own_sound_file_picks_their_face(call, tmp_path):
    own = write_media(tmp_path / "ben.flac", sounds=[BENS + 0.03 * ANNAS], audio="flac")
    assert whose(features(call, [SEEN], audio=own)["faces"]) == {"ben"}


def test_in_a_switching_view_people_of_the_same_colouring_do_not_merge(cameras, tmp_path):
    bens_turn = [int(time < 3.4 or 8 < time < 10.4) for time in np.arange(len(cameras[0])) / FPS]
    pictures = [both[turn] for *both, turn in zip(*cameras, bens_turn, strict=True)]
    path = video(tmp_path / "a.mp4", pictures, ANNAS + BENS)
    assert [whose(features(path, [SEEN], speaks_at=time)["faces"]) for time in (None, 1.0)] == [{"anna"}, {"ben"}]


def test_the_interviewers_face_is_not_taken_for_a_person_whose_camera_is_off(cameras, tmp_path):
    rows = features(video(tmp_path / "a.mp4", cameras[1], ANNAS + BENS), [HEARD, SEEN])
    assert rows["faces"].why == "no face moves with the voice" and rows["waveform"].why == ""
    assert rows["faces"].seconds == pytest.approx(rows["waveform"].seconds)


@pytest.mark.parametrize("sound", [speech(3), None])
def test_a_larger_poster_is_not_a_person(tmp_path, sound):
    poster = portrait(BENS_ROOM, 384, 288)[20:212, 64:320]
    path = video(tmp_path / "a.mp4", [np.hstack([poster, own]) for own in talking(ANNAS_ROOM, speech(3))], sound)
    row = features(path, [SEEN])["faces"]
    assert whose(row) == {"anna"} and row.note == ""


def test_two_silent_faces_are_a_toss_up_whose_regions_name_them(cameras, tmp_path):
    path = video(tmp_path / "a.mp4", [np.hstack(both) for both in zip(*cameras, strict=True)][:60])
    regions = [
        tuple(map(float, part.strip(", ").split()))
        for part in features(path, [SEEN])["faces"].why.split("face_region=")[1:]
    ]
    assert [whose(features(path, [SEEN], face_region=region)["faces"]) for region in regions] == [{"anna"}, {"ben"}]


@pytest.mark.parametrize("rows", [1, 2])
def test_a_small_face_is_found_beside_a_larger_one(tmp_path, rows):
    large, small = talking(ANNAS_ROOM, 0 * speech(4), (640, 360)), talking(BENS_ROOM, speech(4), (384, 216))
    tiles = (
        [one, np.pad(other, ((72, 72), (128, 128), (0, 0)), "edge")] for one, other in zip(large, small, strict=True)
    )
    pictures = [np.pad(np.hstack(both), ((0, 360 * (rows - 1)), (0, 0), (0, 0)), constant_values=90) for both in tiles]
    assert whose(features(video(tmp_path / "a.mp4", pictures, speech(4)), [SEEN])["faces"]) == {"ben"}


def test_black_bars_stay_out_of_the_crops(tmp_path):
    close = [own[32:144, 72:184] for own in talking(ANNAS_ROOM, speech(2))]
    boxed = [np.pad(own, ((24, 24), (80, 80), (0, 0))) for own in close]
    crops = [
        features(video(tmp_path / f"{n}.mp4", own), [SEEN])["faces"].images[2] for n, own in enumerate((close, boxed))
    ]
    plain, barred = (cv2.imdecode(np.frombuffer(own, np.uint8), cv2.IMREAD_COLOR).astype(float) for own in crops)
    assert np.abs(plain - barred).mean() < 5


@pytest.mark.parametrize("seed", range(20))
def test_bars_of_any_width_are_found_and_a_dark_scene_has_none(seed):
    random = np.random.default_rng(seed)
    (height, width), (top, bottom, left, right) = random.integers(90, 300, 2), random.choice([0, 2, 31, 80], 4)
    scene = random.integers(20, 255, (height, width, 3), np.uint8)
    picture = np.pad(scene, ((top, bottom), (left, right), (0, 0)), constant_values=random.integers(8))
    assert without_bars(picture, Pane.whole(picture)) == (left, top, left + width, top + height)
    studio = portrait(dataclasses.replace(ANNAS_ROOM, wall=(0, 0, 0)), 2 * width + 200, 2 * height)
    assert without_bars(studio, Pane.whole(studio)).top < 0.25 * len(studio)


@needs_data
@pytest.mark.parametrize("speaker", [0, 1])
def test_of_two_real_faces_that_both_talk_the_one_in_sync_is_taken(tmp_path, speaker):
    paths, sides = sorted((DATA / "vlogs/videos").iterdir())[2:4], []
    for path in paths:
        with av.open(path) as container:
            frames = [
                (frame.time, frame.to_ndarray(format="rgb24", width=384, height=216))
                for frame in container.decode(video=0)
                if frame.time < 8
            ]
        sides.append([min(frames, key=lambda frame: abs(frame[0] - n / FPS))[1] for n in range(8 * FPS)])
    sound = features(paths[speaker], [Waveform()], end=8)["waveform"].values[:, 0] / 32768
    row = features(video(tmp_path / "a.mp4", list(map(np.hstack, zip(*sides, strict=True))), sound), [SEEN])["faces"]
    assert round(row.notes[-1].values["across"]) == speaker
