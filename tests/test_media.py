"""The same content gives the same features, however it was saved."""

import os
import signal
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from support import DATA, features, needs_data, speech, stills, wait_until, write_media

from thinslice.demo.media import Looks, draw_face, portrait
from thinslice.errors import Transient
from thinslice.features.audio import LogMel, Mfcc
from thinslice.features.extractor import FaceDetector, why_unusable
from thinslice.features.face import Faces
from thinslice.media.decoder import Decoder
from thinslice.media.recording import Request
from thinslice.notes import Code

OTHER = Looks(skin=(170, 120, 90), hair=(20, 20, 20), shirt=(170, 40, 40), smile=0.0)
SOUND = speech()


def pictures(rows):
    return np.stack(
        [cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB) for image in rows["faces"].images]
    )


def distance(rows, other):
    """The worst crop's mean difference from the other's first, out of 255."""
    blurred = [
        np.stack([cv2.resize(crop, (16, 16), interpolation=cv2.INTER_AREA) for crop in pictures(own)])
        for own in (rows, other)
    ]
    return np.abs(blurred[0].astype(float) - blurred[1][0]).mean((1, 2, 3)).max()


def spectrum(rows):
    return np.log(np.exp(rows["logmel"].values.astype(float)).mean(0))[5:50]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return features(write_media(tmp_path_factory.mktemp("plain") / "a.mp4", stills(), [SOUND]))


def test_shapes_and_rates(plain, tmp_path):
    assert pictures(plain).shape == (9, 128, 128, 3) and plain["faces"].note == ""
    assert plain["logmel"].values.shape == pytest.approx((300, 80), abs=6)
    assert distance(features(write_media(tmp_path / "b.mp4", stills(looks=OTHER))), plain) > 20


def test_mfccs_in_blocks_equal_torchaudios_of_the_whole(tmp_path):
    import torch
    import torchaudio

    sound = (speech(35) * 32768).round() / 32768
    path = write_media(tmp_path / "a.wav", sounds=[sound], audio="pcm_s16le")
    mel = {"n_fft": 512, "win_length": 400, "hop_length": 160, "f_min": 20, "n_mels": 40, "center": False}
    static = torchaudio.transforms.MFCC(16_000, 13, log_mels=True, melkwargs=mel)(torch.from_numpy(sound))
    slope = torchaudio.functional.compute_deltas(static)
    expected = torch.cat([static, slope, torchaudio.functional.compute_deltas(slope)]).T
    np.testing.assert_allclose(features(path, [Mfcc()])["mfcc"].values, expected, atol=0.01, rtol=2e-3)


VIDEOS = {
    **{
        f"turned {turn}": lambda turn=turn: {
            "pictures": [np.rot90(still, -turn // 90) for still in stills()],
            "rotation": turn,
        }
        for turn in (90, 180, 270)
    },
    **{
        f"mirrored and turned {turn}": lambda turn=turn: {
            "pictures": [np.rot90(still[:, ::-1], -turn // 90) for still in stills()],
            "rotation": turn,
            "mirrored": True,
        }
        for turn in (0, 90, 180, 270)
    },
    "wide pixels": lambda: {
        "pictures": [cv2.resize(still, (128, 192), interpolation=cv2.INTER_AREA) for still in stills()],
        "aspect": Fraction(2),
    },
    "portrait": lambda: {"pictures": stills(size=(192, 340))},
    "4K": lambda: {"pictures": stills(fps=3, size=(3840, 2160)), "fps": 3, "video_options": {"preset": "ultrafast"}},
    "720p at 30 fps": lambda: {"pictures": stills(fps=30, size=(1280, 720)), "fps": 30},
    "10-bit HEVC": lambda: {"pictures": stills(), "video": "libx265", "pixels": "yuv420p10le"},
    "variable rate": lambda: {"pictures": stills(fps=12), "times": [*np.arange(24) / 24, *(1 + np.arange(12) / 6)]},
    "a late start": lambda: {"pictures": stills(), "times": 100 + np.arange(18) / 6, "container": "mpegts"},
    "WebM with no duration": lambda: {
        "pictures": stills(),
        "video": "libvpx",
        "container": "webm",
        "options": {"live": "1"},
    },
}


@pytest.mark.parametrize("kind", VIDEOS)
def test_videos(plain, tmp_path, kind):
    rows = features(write_media(tmp_path / "a.mp4", **VIDEOS[kind]()))
    assert (len(rows["faces"].images), rows["faces"].note, rows["logmel"].why) == (9, "", "no audio track")
    assert distance(rows, plain) < 12


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_picture_that_lies_on_its_side_without_saying_so_is_turned(plain, tmp_path, turns):
    rows = features(write_media(tmp_path / "a.mp4", [np.rot90(still, turns) for still in stills()]))
    assert len(rows["faces"].images) == 9 and distance(rows, plain) < 12 and "was turned" in rows["faces"].note


def hdr(picture, transfer):
    """A BT.709 picture as a BT.2100 signal, with its white at the reference white of 203 cd/m² (ITU-R BT.2408)."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = 203 * (picture / 255) ** 2.4 @ to_bt2020.T
    if transfer == 16:  # PQ
        power = (light / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    scene = light / 1000 * (light @ [0.2627, 0.6780, 0.0593] / 1000)[..., None] ** (1 / 1.2 - 1)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_is_tone_mapped(plain, tmp_path, transfer):
    signal = av.VideoFrame.from_ndarray((65535 * hdr(stills()[0], transfer)).astype(np.uint16), "rgb48le")
    with av.open(tmp_path / "a.mp4", "w") as out:
        stream = out.add_stream("libx265", 6, options={"x265-params": "log-level=none"}, width=256, height=192)
        stream.cctx.pix_fmt, stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = (
            "yuv420p10le",
            transfer,
            9,
            9,
        )
        for _ in range(18):
            out.mux(stream.encode(signal.reformat(format="yuv420p10le", dst_colorspace=9, dst_color_range=1)))
        out.mux(stream.encode())
    assert distance(features(tmp_path / "a.mp4"), plain) < 12


def test_the_same_moments_are_taken_whatever_frames_the_decoder_may_skip(tmp_path):
    frames = [portrait(Looks(wall=(130 + n, 180, 175))) for n in range(90)]
    walls = [
        pictures(
            features(
                write_media(
                    tmp_path / f"{b}.mp4", frames, fps=30, video_options={"bf": b, "b_strategy": "0", "crf": "12"}
                )
            )
        )[:, 2, 2, 0]
        for b in "03"
    ]
    np.testing.assert_allclose(walls, [130 + 10 * np.arange(9)] * 2, atol=3)


def test_a_size_that_changes_and_a_start_without_a_keyframe(plain, tmp_path):
    first = write_media(tmp_path / "a.ts", stills(), video_options={"g": "6"})
    second = write_media(tmp_path / "b.ts", stills(size=(512, 384)), times=3.5 + np.arange(18) / 6)
    with open(first, "rb") as head, open(second, "rb") as tail:
        (tmp_path / "both.ts").write_bytes(head.read()[188 * 6 :] + tail.read())
    rows = features(tmp_path / "both.ts")
    assert 14 <= len(rows["faces"].images) <= 18 and distance(rows, plain) < 12 and "second" not in rows["faces"].note
    assert len(features(tmp_path / "both.ts", face_region=(48, 0, 208, 192))["faces"].images) >= 14


def test_an_edit_list_hides_what_it_cuts(plain, tmp_path):
    path = write_media(tmp_path / "a.mp4", stills(1, looks=OTHER) + stills(), times=np.arange(24) / 6 - 1)
    rows = features(path)
    assert (len(rows["faces"].images), rows["faces"].note) == (9, "") and distance(rows, plain) < 12


QUIET = np.zeros_like(SOUND)
SOUNDS = {
    "a.wav": {"audio": "pcm_s16le", "rate": 8000},
    "b.WAV": {"audio": "pcm_s24le", "rate": 96_000, "container": "wav"},
    "c.flac": {"audio": "flac", "rate": 44_100},
    "d.mp3": {"audio": "libmp3lame", "rate": 22_050},
    "e.opus": {"audio": "libopus", "rate": 48_000},
    "stereo.m4a": {"sounds": [np.stack([SOUND, SOUND])], "layout": "stereo"},
    "one side.m4a": {"sounds": [np.stack([QUIET, SOUND])], "layout": "stereo"},
    "out of phase.flac": {"sounds": [np.stack([SOUND, -SOUND])], "layout": "stereo", "audio": "flac"},
    "5.1.m4a": {"sounds": [np.stack([QUIET, QUIET, SOUND, QUIET, QUIET, QUIET])], "layout": "5.1"},
    "two tracks.mp4": {"sounds": [SOUND, speech(pitch=300)]},
    "-a%20b #1 [x] é: concat:c.m4a": {},
}


@pytest.mark.parametrize("name", SOUNDS)
def test_sounds(plain, tmp_path, name):
    rows = features(write_media(tmp_path / name, **{"sounds": [SOUND]} | SOUNDS[name]))
    assert (rows["faces"].why, rows["logmel"].note) == ("no video track", "")
    assert rows["logmel"].seconds == pytest.approx(3, abs=0.1)
    assert np.abs(spectrum(rows) - spectrum(plain)).mean() < 0.2


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_silent_default_track_gives_way_to_one_with_sound(plain, tmp_path, noise):
    path = write_media(tmp_path / "a.mkv", sounds=[np.random.default_rng(0).normal(0, noise, len(SOUND)), SOUND])
    rows = features(path)
    assert np.abs(spectrum(rows) - spectrum(plain)).mean() < 0.2 and "track 2 was used" in rows["logmel"].note
    assert "track 2" not in features(path, audio="track 1")["logmel"].note


def test_a_gap_in_the_audio_is_silence(tmp_path):
    path = write_media(
        tmp_path / "a.mkv", sounds=[SOUND], audio="flac", audio_times=lambda time: time + 2 * (time > 1.4)
    )
    assert features(path)["logmel"].seconds == pytest.approx(5, abs=0.1)
    assert features(path, start=1.8, end=3.2)["logmel"].why == "the audio is silent"


def call(second_from=0.0, second_until=6.0, first_from=0.0):
    frames = []
    for time in np.arange(36) / 6:
        frame = np.full((192, 480, 3), Looks().wall, np.uint8)
        if time >= first_from:
            draw_face(frame, Looks(), 120, 77, 69)
        if second_from <= time < second_until:
            draw_face(frame, OTHER, 360, 77, 80)
        frames.append(cv2.GaussianBlur(frame, (0, 0), 0.8))
    return frames


def test_the_main_face_is_kept_while_a_larger_one_comes_and_goes(plain, tmp_path):
    rows = features(write_media(tmp_path / "a.mp4", call(0, 2, first_from=1)))
    assert (
        len(rows["faces"].images) == 15 and distance(rows, plain) < 12 and rows["faces"].note == "a second face recurs"
    )


def test_a_cut_to_another_person_in_the_same_place_is_not_followed(plain, tmp_path):
    rows = features(write_media(tmp_path / "a.mp4", stills(2) + stills(1.5, looks=OTHER) + stills(2)))
    assert distance(rows, plain) < 12 and rows["faces"].note == "a second face recurs"


def test_columns_select_the_rated_person(plain, tmp_path):
    other = speech(6, pitch=300)
    own = np.concatenate([other[:32_000], SOUND, other[:16_000]])
    tracks = write_media(tmp_path / "a.mp4", call(), [other, own])
    channels = write_media(tmp_path / "b.mp4", call(), [np.stack([other, own])], layout="stereo")
    apart = write_media(tmp_path / "c.flac", sounds=[own], audio="flac")
    for path, audio, region in (
        (tracks, "track 2", (0, 0, 0.5, 1)),
        (channels, "channel 2", (0, 0, 240, 192)),
        (tracks, apart, (0, 0, 0.5, 1)),
    ):
        rows = features(path, start=2.0, end=5.0, audio=audio, face_region=region)
        assert (len(rows["faces"].images), rows["faces"].note, round(rows["logmel"].seconds, 1)) == (9, "", 3)
        assert distance(rows, plain) < 12 and np.abs(spectrum(rows) - spectrum(plain)).mean() < 0.2
    wrong = features(tracks, audio="track 3")
    assert wrong["logmel"].why == "it has no audio track 3: there are 2" and not wrong["faces"].why


def test_a_late_passage_is_found_by_seeking(plain, tmp_path):
    path = write_media(
        tmp_path / "a.mp4", stills(20, looks=OTHER) + stills(), [np.concatenate([speech(20, pitch=300), SOUND])]
    )
    rows = features(path, start=20.0)
    assert distance(rows, plain) < 12 and np.abs(spectrum(rows) - spectrum(plain)).mean() < 0.2
    assert "ends at 23" in features(path, start=20.0, end=90.0)["logmel"].note
    assert "after" in features(path, start=30.0)["logmel"].why


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {}),
        ("a.wav", {"audio": "pcm_s16le"}),
        ("a.w64", {"audio": "pcm_s16le"}),
        ("a.aiff", {"audio": "pcm_s16be"}),
        ("a.flac", {"audio": "flac"}),
        ("a.mp3", {"audio": "libmp3lame"}),
        ("a.opus", {"audio": "libopus", "rate": 48_000}),
        ("a.ogg", {"audio": "flac"}),
    ],
)
def test_a_truncated_file_is_used_and_says_so(tmp_path, name, options):
    path = write_media(tmp_path / name, sounds=[speech(8)], **options)
    assert features(path)["logmel"].note == ""
    os.truncate(path, os.path.getsize(path) // 2)
    row = features(path)["logmel"]
    assert 2.5 < row.seconds < 5 and "cut short" in row.note


def test_what_cannot_be_used_gets_its_reason(tmp_path):
    real = write_media(tmp_path / "real.ts", sounds=[SOUND])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("file,openness\n" * 100)
    (tmp_path / "playlist.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{real}\n#EXT-X-ENDLIST\n")
    (tmp_path / "script.mp4").write_text("ffconcat version 1.0\nfile real.ts\n")
    write_media(tmp_path / "short.mp4", stills(0.5), [SOUND[:8000]])
    write_media(tmp_path / "blank.mp4", [np.zeros((64, 64, 3), np.uint8)] * 12, [QUIET])
    write_media(tmp_path / "long.mp4", stills(0.5), times=[0, 1, 7 * 3600])
    write_media(tmp_path / "huge.mp4", [np.zeros((4800, 8192, 3), np.uint8)], video_options={"preset": "ultrafast"})
    reasons = {
        name: why_unusable(features(tmp_path / f"{name}.mp4"))
        for name in ("empty", "text", "playlist", "script", "short", "blank", "long", "huge")
    }
    assert all("no audio or video file" in reasons.pop(name) for name in ("text", "playlist", "script"))
    assert "over the limit" in reasons.pop("huge")
    assert reasons == {
        "empty": "the file is empty",
        "short": "it lasts under a second",
        "blank": "the audio is silent; no face was found",
        "long": "it is longer than the limit of 6 hours",
    }


def test_a_hang_or_a_crash_costs_one_clip(tmp_path):
    good, decoder = Request(write_media(tmp_path / "a.m4a", sounds=[SOUND]), sound=True), Decoder(stall_seconds=1)
    os.mkfifo(tmp_path / "stuck")  # opening it blocks for ever
    stuck = Request(str(tmp_path / "stuck"), sound=True)
    with pytest.raises(Transient, match="hung"):
        decoder(stuck)
    assert decoder(good).sound.samples >= len(SOUND)

    decoder.child.send_signal(signal.SIGALRM)  # as when the machine stalls once
    assert decoder(good).sound.samples >= len(SOUND)

    def crash_twice():
        for _ in range(2):
            child = wait_until(lambda: decoder.ready and decoder.child)
            child.send_signal(signal.SIGKILL)
            wait_until(lambda child=child: decoder.child is not child)

    threading.Thread(target=crash_twice).start()
    with pytest.raises(Transient, match="crashed"):
        decoder(stuck)
    assert decoder(good).sound.samples >= len(SOUND)


def test_a_thousand_corruptions_give_features_or_a_reason(tmp_path):
    small, sound = [cv2.resize(still, (64, 48)) for still in stills(1.5, 2)], [SOUND[:24_000]]
    sources = [
        write_media(tmp_path / "a.mp4", small, sound, fps=2),
        write_media(tmp_path / "a.webm", small, sound, fps=2, video="libvpx", audio="libopus"),
        write_media(tmp_path / "a.ts", small, sound, fps=2),
        write_media(tmp_path / "a.mp3", sounds=sound, audio="libmp3lame"),
        write_media(tmp_path / "a.wav", sounds=sound, audio="pcm_f32le"),
    ]
    usable = 0
    for seed in range(1000):
        random = np.random.default_rng(seed)
        content = np.fromfile(sources[seed % 5], np.uint8)
        places = random.integers(0, random.choice([200, len(content)]), random.integers(1, 40))
        content[places if seed % 2 else -places] = random.integers(0, 256, len(places))
        content[: random.integers(1, len(content)) if seed % 3 == 0 else None].tofile(tmp_path / "corrupt")
        rows = features(tmp_path / "corrupt")
        assert "hung" not in why_unusable(rows)
        if not rows["logmel"].why:
            assert np.isfinite(rows["logmel"].values).all()
            usable += 1
    assert 200 < usable < 1000


@needs_data
@pytest.mark.parametrize("turns", range(4))
def test_yunet_turns_a_real_face_upright(tmp_path, turns):
    yunet = [LogMel(), Faces(detector=FaceDetector.of((DATA / "models/yunet_s_640_640.onnx").read_bytes()))]
    with av.open(DATA / "media/talking-head-bbaf2n.mpg") as container:
        frames = [np.rot90(frame.to_ndarray(format="rgb24"), turns) for frame in container.decode(video=0)][:12]
    row = features(write_media(tmp_path / "a.mp4", frames), yunet)["faces"]
    assert len(row.images) == 6 and bool(row.note) == bool(turns)


@needs_data
def test_the_real_files_that_break_decoders():
    yunet = [LogMel(), Faces(detector=FaceDetector.of((DATA / "models/yunet_s_640_640.onnx").read_bytes()))]
    for path in sorted((DATA / "media").iterdir()):
        rows = features(path, yunet)
        with av.open(path) as container:
            assert bool(container.streams.audio) == (rows["logmel"].why != "no audio track")
        assert not any(row.has(Code.UNREADABLE, Code.TRANSIENT) or "short" in row.note for row in rows.values())
        assert bool(rows["faces"].images) == path.name.startswith(("talking", "two-faces", "data-streams"))
        assert ("second face" in rows["faces"].note) == (path.name == "two-faces.mp4")
    assert features(DATA / "media/cover-art.mp3")["faces"].why == "no video track"
