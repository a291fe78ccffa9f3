"""Corpora that come as folders. Each is turned into the sheet that a user's own table would give."""

import io
import pickle
import posixpath
from typing import Any

import numpy as np

from thinslice import files
from thinslice.corpus.cell_text import plain
from thinslice.corpus.clips import BIG_FIVE, is_usual_trait
from thinslice.corpus.grids import SUFFIXES
from thinslice.corpus.paths import recordings_in
from thinslice.corpus.sheets import read_sheets
from thinslice.corpus.tables import Sheet, number
from thinslice.errors import InputError
from thinslice.progress import some

SSPNET_ANSWERS = "BFI_Item_Answers"
FIRST_IMPRESSIONS_SPLITS = {"training": "train", "validation": "validation", "test": "test"}


def read_folder(folder: str) -> list[Sheet]:
    if is_sspnet(folder):
        return _sspnet(folder)
    inside = files.listing(folder, deep=True)
    if _is_first_impressions(inside):
        return _first_impressions(folder, {posixpath.basename(place): place for place in inside})
    tables = [place for place in inside if place.lower().endswith(SUFFIXES)]
    hint = f"Did you mean {some(tables, 3)}?" if tables else "Give a table with a `file` column and label columns."
    raise InputError(f"{folder} is a folder, but neither First Impressions nor SSPNet as distributed. {hint}")


def is_known_layout(folder: str) -> bool:
    return is_sspnet(folder) or _is_first_impressions(files.listing(folder, deep=True))


def _is_first_impressions(inside: list[str]) -> bool:
    return any(place.endswith(f"/annotation_{part}.pkl") for place in inside for part in FIRST_IMPRESSIONS_SPLITS)


def is_sspnet(folder: str) -> bool:
    return files.is_folder(f"{folder}/Personality_Scores") and files.exists(f"{folder}/Metadata/Metadata.csv")


def sspnet_clips(folder: str) -> dict[str, dict[str, str]]:
    """The file, speaker and groups of each clip, by the clip's id."""
    return {
        row["clip_id"]: {
            "file": f"Audio_clips/{row['clip_id']}.wav",
            "person": row["speaker_id"],
            "language": "fr",
            "gender": row["gender"],
            "status": row["status"],
        }
        for _, row in _sspnet_sheet(f"{folder}/Metadata/Metadata.csv").rows
    }


def name_sspnet_clips(sheet: Sheet, table: str) -> Sheet:
    """The `sheet` of a `table`. If that is one of SSPNet's, its first column is the clips', titled by the rater."""
    root, folder = posixpath.split(posixpath.dirname(table))
    if folder != SSPNET_ANSWERS or not is_sspnet(root):
        return sheet
    clips, (first, rater) = sspnet_clips(root), next(iter(sheet.titles.items()))
    rows = []
    for row_number, row in sheet.rows:
        clip = clips.get(row[first], {"file": row[first]})
        answers = {sheet.titles[column]: cell for column, cell in row.items() if column != first}
        rows.append((row_number, clip | {"file": f"{root}/{clip['file']}", "rater": rater} | answers))
    return Sheet.of(sheet.name, rows)


def _sspnet_sheet(place: str) -> Sheet:
    return read_sheets(place, lambda row: "clip_id" in map(plain, row), "a `Clip_ID` column")[0]


def _sspnet(folder: str) -> list[Sheet]:
    clips, sheets = sspnet_clips(folder), []
    for place in files.listing(f"{folder}/Personality_Scores"):
        if place.endswith(".csv"):
            scores = _sspnet_sheet(place)
            try:
                rows = [
                    {**clips[row["clip_id"]], "rater": scores.name}
                    | {trait: str((number(row[trait]) + 4) / 8) for trait in BIG_FIVE}
                    for _, row in scores.rows
                ]
            except (KeyError, ValueError) as error:
                raise InputError(f"{place} is not as SSPNet distributes it: {error}") from None
            sheets.append(_as_sheet(scores.name, rows))
    return sheets


class _LabelUnpickler(pickle.Unpickler):
    """Builds dictionaries, text and floating-point numbers, and nothing that could run."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy", "dtype"):
            return np.dtype
        if (module, name) == ("numpy.core.multiarray", "scalar"):
            return lambda dtype, raw: float(np.frombuffer(raw.encode("latin-1"), dtype)[0])
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which labels do not need")


def _unpickle(place: str) -> dict[str, Any]:
    try:
        return dict(_LabelUnpickler(io.BytesIO(files.read(place)), encoding="latin-1").load())
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{place} was not read: {error}.") from None


def _first_impressions(folder: str, inside: dict[str, str]) -> list[Sheet]:
    videos = {posixpath.basename(place): place[len(folder) + 1 :] for place in recordings_in(folder)[0]}
    groups = {}
    for name, place in inside.items():
        if name.startswith("eth_gender") and name.endswith(".csv"):
            for _, row in read_sheets(place, lambda row: "VideoName" in row, "a `VideoName` column")[0].rows:
                groups[row["videoname"]] = {"ethnicity": row["ethnicity"], "gender": row["gender"]}
    sheets = []
    for part, split in FIRST_IMPRESSIONS_SPLITS.items():
        if source := inside.get(f"annotation_{part}.pkl"):
            labels = _unpickle(source)
            if absent := [trait for trait in BIG_FIVE if trait not in labels]:
                raise InputError(f"{source} is not as First Impressions distributes it: it has no {absent[0]}.")
            # What this corpus calls neuroticism is emotional stability.
            labels["neuroticism"] = {clip: 1 - value for clip, value in labels["neuroticism"].items()}
            words = _unpickle(inside[name]) if (name := f"transcription_{part}.pkl") in inside else {}
            rows = [
                {"file": videos.get(clip, clip), "person": clip.rsplit(".", 2)[0], "split": split}
                | {"transcript": words.get(clip, "").strip(), "language": "en", **groups.get(clip, {})}
                | {trait: str(labels[trait][clip]) for trait in (*BIG_FIVE, "interview") if trait in labels}
                for clip in sorted(labels["neuroticism"])
            ]
            sheets.append(_as_sheet(posixpath.basename(source), rows))
    return sheets


def _as_sheet(name: str, rows: list[dict[str, str]]) -> Sheet:
    sheet = Sheet.of(name, enumerate(rows, 2))
    sheet.computed = set(filter(is_usual_trait, sheet.titles))
    return sheet
