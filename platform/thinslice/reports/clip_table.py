"""The table of `export`: a row for each clip."""

import numpy as np
import pandas
from pandas import DataFrame

from thinslice.corpus.clips import Corpus
from thinslice.corpus.export import add_inputs, passage_columns
from thinslice.features.cues import CUES
from thinslice.store.dataset import Dataset
from thinslice.store.examples import Examples


def clip_table(corpus: Corpus, data: Dataset, embeddings: bool) -> DataFrame:
    """The usable clips of a `corpus`, which are the `data`, and its rejects, in its order. No forgotten person."""
    usable = {clip.label: position for position, clip in enumerate(data.corpus.clips)}
    reasons = {reject["file"]: reject["reason"] for reject in data.rejects}
    corpus = corpus.take([n for n, clip in enumerate(corpus.clips) if clip.label in usable or clip.label in reasons])
    clips, positions = corpus.clips, [usable.get(clip.label, -1) for clip in corpus.clips]
    columns: dict[str, object] = {"file": [clip.name for clip in clips], "person": [clip.person for clip in clips]}
    columns |= passage_columns(clips)
    columns |= {"split": [clip.split for clip in clips]} if any(clip.split for clip in clips) else {}
    labels = DataFrame({t.column: t.on_scale(own) for t, own in zip(corpus.traits, corpus.labels.T, strict=True)})
    measured = DataFrame([item.cues for item in data.items], columns=CUES).assign(
        speaks_at=np.array([item.speaks_at for item in data.items], float),
        seconds=[item.seconds for item in data.items],
    )
    measured = measured.reindex(positions).assign(problem=[reasons.get(clip.label, "") for clip in clips])
    raters = DataFrame({"raters": list(map(len, corpus.ratings))} if corpus.traits else {})
    labels = labels.rename(columns=lambda name: f"{name}_rated" if name in measured else name)
    table = _side_by_side([DataFrame(columns), labels, raters, measured])
    own = DataFrame(corpus.groups | corpus.covariates) if corpus.traits else DataFrame([clip.cells for clip in clips])
    add_inputs(table, own.drop(columns=list(columns), errors="ignore"))
    summaries = (_summaries(data, name).reindex(positions) for name in data.extractors if embeddings)
    unique = (part.rename(columns=lambda name: f"{name}_embedding" if name in table else name) for part in summaries)
    return _side_by_side([table, *unique])


def _side_by_side(parts: list[DataFrame]) -> DataFrame:
    return pandas.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _summaries(data: Dataset, name: str) -> DataFrame:
    examples, positions = Examples(data.locations), [n for n, item in enumerate(data.items) if name in item.location]
    rows = [summary for position in positions if (summary := examples.row(position, name).summary) is not None]
    return DataFrame(np.stack(rows), positions).add_prefix(f"{name}_") if rows else DataFrame()
