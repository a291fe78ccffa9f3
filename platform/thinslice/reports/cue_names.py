"""The cues, in words."""

from typing import NamedTuple


class CueName(NamedTuple):
    short: str
    unit: str


CUE_NAMES = {
    "pitch_hz": CueName("Pitch", "Hz"),
    "pitch_range_semitones": CueName("Pitch range", "semitones"),
    "speech_rate": CueName("Speech rate", "syllables a second"),
    "pauses_per_minute": CueName("Pauses", "a minute"),
    "pause_share": CueName("Time in pauses", "share of their turns"),
    "loudness_sd_db": CueName("Variation in loudness", "dB"),
    "harmonicity_db": CueName("Harmonicity", "dB"),
    "talking_share": CueName("Share of the talking", "of all speech"),
    "fillers_per_100_words": CueName("Fillers", "in 100 words"),
    "smiling": CueName("Smiling (model-labelled)", "from 0 to 1"),
    "head_movement": CueName("Head movement", "face sizes a second"),
    "facing_camera": CueName("Facing the camera", "share of pictures"),
}
