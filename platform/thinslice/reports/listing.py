"""What `preprocess` leaves for the user to look at: a list of every clip, and a page that shows who was taken."""

import base64

from pandas import DataFrame

from thinslice import files
from thinslice.corpus.export import table_bytes
from thinslice.features.extract import with_required
from thinslice.features.face import THUMBNAILS
from thinslice.media.recording import evenly
from thinslice.notes import DAMAGE, SEVERAL_PEOPLE, Code, worded
from thinslice.reports.pages import PAGES
from thinslice.reports.results import Preprocessed
from thinslice.store.dataset import Dataset
from thinslice.store.home import Home
from thinslice.store.migration import folder_of
from thinslice.store.shards import fetch

CLIPS_ON_A_SHEET = 400


def write_listing(data: Dataset, home: Home) -> Preprocessed:
    clips = list(zip(data.corpus.clips, data.items, strict=True))
    rows = [
        {"file": clip.label, "person": clip.person, "clip": item.id, "reason": ""}
        | {"speaks_at": item.speaks_at, "seconds": round(item.seconds, 1)}
        | {"note": worded(note for row in item.facts.values() for note in (row.problem, *row.notes))}
        | {f"{name}_key": key for name, (key, _) in item.location.items()}
        for clip, item in clips
    ]
    names = {own: name for name, own in data.extractors.items() if name != own.modality}
    shards = {
        names.get(own, own.kind): home.features(folder_of(own)) for own in with_required(data.extractors.values())
    }
    folder = home.path("corpora", files.digest(data.corpus.source, [own.folder for own in data.extractors.values()]))
    files.write(f"{folder}/clips.csv", table_bytes(DataFrame([*rows, *data.rejects])))

    present = data.modalities

    def having(*codes: Code) -> list[str]:
        return [clip.label for clip, item in clips if item.has(*codes)]

    return Preprocessed(
        clips=len(clips),
        computed=data.computed,
        modalities={own.modality: sum(own.modality in one for one in present) for own in data.extractors.values()},
        rejects=data.rejects,
        several_voices=having(Code.TOOK),
        second_face=having(Code.SECOND_FACE, Code.TOOK_FACE, Code.UNMATCHED),
        damaged=having(*DAMAGE),
        features=shards,
        list=f"{folder}/clips.csv",
        contact_sheet=_contact_sheet(data, f"{folder}/faces.html"),
    )


def _contact_sheet(data: Dataset, place: str) -> str | None:
    clips = list(zip(data.corpus.clips, data.items, strict=True))
    flagged = [(clip, item) for clip, item in clips if item.has(*SEVERAL_PEOPLE)]
    others = [(clip, item) for clip, item in clips if "face" in item.location and not item.has(*SEVERAL_PEOPLE)]
    if not (shown := flagged + others[:CLIPS_ON_A_SHEET]) and not data.rejects:
        return None
    pictures = {
        key: [base64.b64encode(image).decode() for image in evenly(row.images, THUMBNAILS)]
        for key, row in fetch(dict(item.location["face"] for _, item in shown if "face" in item.location))
    }
    figures = [
        (
            f"{clip.person}: {clip.label}" if clip.person else clip.label,
            item,
            worded(note for row in item.facts.values() for note in (row.problem, *row.notes)),
            pictures[item.location["face"][0]] if "face" in item.location else [],
        )
        for clip, item in shown
    ]
    files.write(
        place, PAGES.get_template("faces.html").render(clips=figures, total=len(clips), rejects=data.rejects).encode()
    )
    return place
