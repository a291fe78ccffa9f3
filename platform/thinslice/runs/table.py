"""A run's held-out table, as Parquet: one row for each clip. The report and the champion's contest read just this."""

import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from thinslice import files
from thinslice.analysis.heldout import PROBE, HeldOut
from thinslice.analysis.reliability import Halving
from thinslice.corpus.clips import Clip, Corpus, Trait
from thinslice.progress import printable_name
from thinslice.store.home import check_format

FORMAT = 1  # columns and metadata that a reader may lack leave it as it is


def write_held_out(place: str, held: HeldOut) -> None:
    """A column of figures holds a list for each clip, with a value from 0 to 1 for each trait. Raters are numbered."""
    corpus = held.corpus
    names = {rater for given in corpus.ratings for rater in given}.union(*(one.first for one in held.halvings))
    numbers = {name: f"{number:06}" for number, name in enumerate(sorted(names))}
    figures = {"labels": corpus.labels, "training_mean": held.means} | (
        {} if held.probe is None else {PROBE: held.probe}
    )
    parts: tuple[tuple[str, Any], ...] = (
        ("scores", held.by_set),
        ("refitted", held.refitted),
        ("plain", held.plain),
        ("human", held.human),
        ("curve", held.curve),
        ("cue", held.cues),
        ("covariate", corpus.covariates),
        *((f"slice {seconds!r}", own) for seconds, own in held.slices.items()),
    )
    for kind, arrays in parts:
        pairs = arrays.items() if isinstance(arrays, dict) else enumerate(arrays or ())
        figures |= {f"{kind}/{name}": values for name, values in pairs}
    table = pa.table(
        {
            "file": [printable_name(clip.name) for clip in corpus.clips],
            "person": [clip.person for clip in corpus.clips],
            "clip": held.ids,
            "fold": np.broadcast_to(held.folds, len(held.ids)).tolist(),
            "modalities": held.present,
            "language": held.languages,
            **{f"group/{title}": values for title, values in corpus.groups.items()},
            **{f"leak/{kind}": clips for kind, clips in held.leaks.items()},
            **{name: values.tolist() for name, values in figures.items()},
            "raters": [[numbers[rater] for rater in given] for given in corpus.ratings],
            "ratings": [[values.tolist() for values in given.values()] for given in corpus.ratings],
        }
    )
    about = {
        "format": FORMAT,
        "traits": list(map(asdict, corpus.traits)),
        "halvings": [
            [sorted(map(numbers.__getitem__, side)) for side in (one.first, one.reference)] for one in held.halvings
        ],
        "learnt_from_raters": held.learnt_from_raters,
        "people_trained_on": held.people_trained_on,
        "slices": list(held.slices),
    }
    pq.write_table(table.replace_schema_metadata({"thinslice": json.dumps(about)}), buffer := io.BytesIO())
    files.write(place, buffer.getvalue())


def read_held_out(place: str) -> HeldOut:
    table = pq.read_table(pa.BufferReader(files.read(place)))
    about, columns = json.loads(table.schema.metadata[b"thinslice"]), table.to_pydict()
    check_format(about["format"], FORMAT, place)

    def under(kind: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: np.array(own) for name, own in columns.items() if name.startswith(f"{kind}/")}

    corpus = Corpus(
        place,
        [Clip("", name, person) for name, person in zip(columns["file"], columns["person"], strict=True)],
        [Trait(**trait) for trait in about["traits"]],
        [
            dict(zip(names, np.array(own), strict=True))
            for names, own in zip(columns["raters"], columns["ratings"], strict=True)
        ],
        np.array(columns["labels"]),
        {title: values.tolist() for title, values in under("group").items()},
        any(columns["person"]),
        covariates=under("covariate"),
    )
    return HeldOut(
        corpus,
        columns["clip"],
        columns["modalities"],
        columns["language"],
        under("scores"),
        np.array(columns["training_mean"]),
        np.array(columns[PROBE]) if PROBE in columns else None,
        under("leak"),
        halvings=[Halving(*map(frozenset, sides)) for sides in about["halvings"]],
        refitted=list(under("refitted").values()),
        folds=np.array(columns["fold"]),
        learnt_from_raters=about["learnt_from_raters"],
        plain=tuple(under("plain").values()) or None,
        human=tuple(under("human").values()) or None,
        cues=under("cue"),
        curve=list(under("curve").values()),
        people_trained_on=about.get("people_trained_on", 0.0),
        slices={seconds: tuple(under(f"slice {seconds!r}").values()) for seconds in about.get("slices", ())},
    )
