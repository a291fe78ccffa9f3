"""What `preprocess` leaves for the user to look at: a list of every clip, and a contact sheet of the faces."""

import base64

from pandas import DataFrame

from thinslice import files
from thinslice.corpus.export import table_bytes
from thinslice.features.extract import with_required
from thinslice.features.face import THUMBNAILS
from thinslice.media.recording import evenly
from thinslice.notes import DAMAGE, Code, worded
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

    def having(*codes: Code) -> list[str]:
        return [clip.label for clip, item in clips if any(row.has(*codes) for row in item.facts.values())]

    return Preprocessed(
        clips=len(clips),
        computed=data.computed,
        modalities={name: sum(name in item.location for item in data.items) for name in data.extractors},
        rejects=data.rejects,
        second_face=having(Code.SECOND_FACE),
        damaged=having(*DAMAGE),
        features=shards,
        list=f"{folder}/clips.csv",
        contact_sheet=_contact_sheet(data, f"{folder}/faces.html"),
    )


def _contact_sheet(data: Dataset, place: str) -> str | None:
    faces = [
        (f"{clip.person}: {clip.label}" if clip.person else clip.label, *item.location["face"])
        for clip, item in zip(data.corpus.clips, data.items, strict=True)
        if "face" in item.location
    ]
    if not faces:
        return None
    flagged = [face for face in faces if face[2].facts.has(Code.SECOND_FACE)]
    shown = flagged + [face for face in faces if not face[2].facts.has(Code.SECOND_FACE)][:CLIPS_ON_A_SHEET]
    pictures = {
        key: [base64.b64encode(image).decode() for image in evenly(row.images, THUMBNAILS)]
        for key, row in fetch({key: entry for _, key, entry in shown})
    }
    clips = [(name, worded(entry.facts.notes), pictures[key]) for name, key, entry in shown]
    files.write(place, PAGES.get_template("faces.html").render(clips=clips, total=len(faces)).encode())
    return place
