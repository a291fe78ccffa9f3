"""A transcript that a table names: plain text, WebVTT or SubRip. Of it, the rated person's words in the passage."""

import io
import math
import posixpath
import re
from collections import Counter
from typing import Any, NamedTuple

from thinslice import files
from thinslice.corpus.clips import person_id
from thinslice.corpus.grids import decoded
from thinslice.corpus.limits import limit_bytes
from thinslice.errors import InputError
from thinslice.progress import some

SUFFIXES = (".txt", ".vtt", ".srt")
SPEAKER = re.compile(r"(?:\[?[\d:.,]+\]?\s+)?\[?([^\W\d][^:\[\]]{0,40}?)\]?:\s+(.*)", re.DOTALL)  # as Zoom writes it
LONGEST_NAME = 3  # words
MOSTLY = 0.8  # of the cues have a speaker's name, or else a colon is part of the words
CLEARLY = 1.5  # times as many words as anyone else


class Cue(NamedTuple):
    speaker: str
    text: str
    start: float = math.nan
    end: float = math.nan


def read_cues(place: str) -> list[Cue]:
    """Raises a ValueError if the file cannot be read."""
    import webvtt

    name, suffix = posixpath.basename(place), place[-3:].lower()
    try:
        limit_bytes(name, files.stamp(place)[0])
        text = io.StringIO(decoded(name, files.read(place)), newline=None)
        captions = [] if suffix == "txt" else webvtt.from_buffer(text, format=suffix).captions
    except (InputError, webvtt.WebVTTError) as error:
        raise ValueError(f"{name} cannot be read: {str(error).rstrip('.')}") from None
    cues = [
        Cue(own.voice or "", own.text, own.start_in_milliseconds / 1000, own.end_in_milliseconds / 1000)
        for own in captions
    ]
    cues = [Cue("", line.strip()) for line in text if line.strip()] if suffix == "txt" else _without_repeats(cues)
    named = [SPEAKER.fullmatch(cue.text) for cue in cues]
    if (
        sum(map(bool, named)) < MOSTLY * len(cues)
        and len({own[1] for own in named if own}) * 2 > sum(map(bool, named)) - 1
    ):
        return cues
    if len(names := [own[1] for own in named if own]) == 1 and len(names[0].split()) > LONGEST_NAME:
        return cues  # a sentence with a colon
    speaker, found = "", []
    for cue, own in zip(cues, named, strict=True):  # a cue without a name goes on with the last one's
        speaker = cue.speaker or (own[1] if own else speaker)
        found.append(cue._replace(speaker=speaker, text=own[2] if own else cue.text))
    return found


def _without_repeats(cues: list[Cue]) -> list[Cue]:
    """Rolling captions start each cue with the last line of the one before."""
    lasts = [[], *(cue.text.strip().splitlines()[-1:] for cue in cues)]
    rolls = [cue.text.strip().splitlines()[:1] == last for cue, last in zip(cues, lasts, strict=False)]
    if sum(rolls) < len(cues) / 2:
        return cues
    return [
        cue._replace(text=cue.text.strip().partition("\n")[2]) if own else cue
        for cue, own in zip(cues, rolls, strict=True)
    ]


def rated_words(cues: list[Cue], description: dict[str, Any]) -> str:
    """Those of the speaker at `speaks_at`, else of the one with the person's name, else of the one who says most.

    Args:
        cues: The whole recording's.
        description: What the table says of the clip. A cue lies in its passage if its middle does.
    """
    start, end, time = description.get("start", 0), description.get("end", math.inf), description.get("speaks_at")
    cues = [cue for cue in cues if math.isnan(cue.start) or start <= (cue.start + cue.end) / 2 <= end]
    words: Counter[str] = Counter()
    for cue in cues:
        words[cue.speaker] += len(cue.text.split())
    at_time = [cue.speaker for cue in cues if time is not None and cue.start <= time <= cue.end]
    by_name = [name for name in words if name and person_id(name) == person_id(description.get("person", ""))]
    ranked = words.most_common(2)
    by_share = [
        name for name, count in ranked[:1] if len(ranked) < 2 or (time is None and count >= CLEARLY * ranked[1][1])
    ]
    if cues and not (at_time or by_name or by_share):
        raise ValueError(
            f"its speakers are {some(list(words))}, and none is clearly the rated person; write that name under "
            "`person`, or give a `speaks_at` that lies in one of their cues"
        )
    chosen = (at_time or by_name or by_share)[:1]
    return " ".join(word for cue in cues if cue.speaker in chosen for word in cue.text.split())
