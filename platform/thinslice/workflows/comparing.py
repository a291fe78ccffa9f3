"""`compare`: paired differences between models."""

import os
import posixpath
from collections.abc import Sequence
from typing import Unpack

from thinslice import files
from thinslice.analysis.comparison import compare_held_out
from thinslice.analysis.heldout import HeldOut
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.reports.comparison import Compared, describe
from thinslice.runs.table import read_held_out
from thinslice.scoring.bundle import read_manifest
from thinslice.store.home import HELD_OUT, Home
from thinslice.workflows.models import locate_model


def compare(
    models: Sequence[Place],
    *,
    corpus: TableSource | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Compared:
    """Compare each model with the first, on people whom none of them saw.

    Args:
        models: Two or more, each as `load` takes it.
        corpus: Evaluate them on this one. By default they are compared on the held-out clips of their own training.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    place = Home.at(home)
    located = {} if isinstance(models, str) else dict(locate_model(os.fspath(model), place)[::-1] for model in models)
    if len(located) < 2:
        raise InputError("Name two or more different models, as in `thinslice compare study/1 study/2`.")
    if corpus is None:
        if given := [name for name, value in table.items() if value]:
            raise InputError(f"`{given[0]}` describes a table, so it needs --corpus.")
        return describe(compare_held_out({name: _held_out(name, folder, place) for name, folder in located.items()}))
    from thinslice.workflows.evaluation import evaluate

    reports = {name: evaluate(corpus, model=name, home=home, **table)["report"] for name in located}
    tables = {name: read_held_out(f"{posixpath.dirname(report)}/{HELD_OUT}") for name, report in reports.items()}
    return describe(compare_held_out(tables))


def _held_out(name: str, folder: str, home: Home) -> HeldOut:
    if files.exists(table := f"{home.report(read_manifest(folder).run)}/{HELD_OUT}"):
        return read_held_out(table)
    from thinslice.registry.publishing import open_registry
    from thinslice.registry.runs import report_files
    from thinslice.registry.versions import find

    if name != folder and not files.is_folder(files.absolute(name)):
        with open_registry(home) as registry, report_files(registry, find(registry, name).run_id, [HELD_OUT]) as copy:
            if files.exists(f"{copy}/{HELD_OUT}"):
                return read_held_out(f"{copy}/{HELD_OUT}")
    raise InputError(
        f"No held-out table of {name} is stored. Name a corpus that none of them was trained on: --corpus TABLE"
    )
