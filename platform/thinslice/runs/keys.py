"""The one key of a run, a sweep or an evaluation. It covers all that goes into the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thinslice import files
from thinslice.corpus.splits import Split
from thinslice.store.dataset import Dataset

REVISION = 1  # Raise it when a learner or the altered copies change what the same settings give.


def run_key(settings: Any, data: Dataset, splits: Sequence[Split] = ()) -> str:
    """Of any `settings` that JSON can hold, the rows and labels of the `data`, and the actual `splits`."""
    folders = {name: extractor.folder for name, extractor in data.extractors.items()}
    settings = settings if REVISION == 1 else [settings, REVISION]
    return files.digest(settings, folders, row_keys(data), sorted(data.degraded), fingerprint(data), positions(splits))


def fingerprint(data: Dataset) -> str:
    """Of the recordings, their people and their labels; not of the files' names or the rows' order."""
    corpus = data.corpus
    firsts = np.unique(corpus.people, return_index=True)[1][corpus.people]
    # `binary` counts only where it is set, so that other corpora keep the fingerprint that format 1 gave them.
    traits = [{key: own for key, own in vars(trait).items() if own is not False} for trait in corpus.traits]
    return files.digest(data.ids, firsts.tolist(), corpus.labels.round(9).tolist(), traits)


def row_keys(data: Dataset) -> list[dict[str, str]]:
    return [{name: key for name, (key, _) in location.items()} for location in data.locations]


def positions(splits: Sequence[Split]) -> list[list[Any]]:
    return [[one.name, one.train.tolist(), one.validation.tolist(), one.test.tolist()] for one in splits]
