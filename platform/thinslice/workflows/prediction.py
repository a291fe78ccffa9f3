"""`predict`: a few files in this process, a large folder on Ray Data."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Unpack

from thinslice import files
from thinslice.cluster.session import is_embedded
from thinslice.config.recipe import Device, Resources
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.export import check_destination, write_table
from thinslice.corpus.unrated import clips_to_score
from thinslice.files import Place
from thinslice.progress import count, say, stage
from thinslice.scoring.model import ScoringJob, check_window
from thinslice.workflows.models import load

MANY, MANY_ON_A_CLUSTER = 200, 16  # clips; for fewer, Ray takes longer to start than it saves
CLIPS_A_JOB = 16


def predict(
    paths: Sequence[Place],
    *,
    model: Place,
    out: Place | None = None,
    human_correlations: bool = False,
    speaks_at: float | str | None = None,
    each_person: bool = False,
    window: float | None = None,
    home: Place | None = None,
    device: Device = "auto",
    **table: Unpack[TableOptions],
) -> dict[str, Any]:
    """The command: `load(model, home=home, device=device).predict(paths, ...)` with a progress bar.

    Args:
        paths: Files, folders or tables.
        model: As `load` takes it.
        out: Where to save the rows, as .csv, .tsv, .xlsx or .parquet.
        human_correlations: As for `Model.predict`, like `speaks_at`, `each_person`, `window` and `table`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        device: `cpu` or `gpu`. By default a GPU, if torch can use it.
    """
    check_window(window)
    clips, target = clips_to_score(paths, **table), files.absolute(out) if out else ""
    if target:
        check_destination(target, [files.absolute(path) for path in paths])
    elsewhere = device == "gpu" and not is_embedded()  # a cluster's head need not have a GPU
    scorer, scores = load(model, home=home, device="auto" if elsewhere else device), {}
    say(f"Using {scorer.name}.")
    with stage("Finding the people") if each_person else nullcontext():
        clips = scorer.people(clips, speaks_at, each_person)
    with stage(f"Scoring {count(len(clips), 'clip')}") as update:
        if len(clips) < (MANY if is_embedded() else MANY_ON_A_CLUSTER) and not elsewhere:
            coming = enumerate(scorer.score(clips, scorer.decode(clips), human_correlations, window))
        else:
            from thinslice.cluster.data import run_jobs

            jobs = [
                ScoringJob(scorer, clips[n : n + CLIPS_A_JOB], human_correlations, window)
                for n in range(0, len(clips), CLIPS_A_JOB)
            ]
            done = run_jobs(jobs, Resources(device=device), True)
            coming = (pair for n, own in done for pair in enumerate(own, n * CLIPS_A_JOB))  # type: ignore[assignment]
        for position, score in coming:
            scores[position] = score
            update(len(scores) / len(clips), count(len(scores), "clip"))
    rows = scorer.table(clips, (scores[position] for position in sorted(scores)))
    if target:
        write_table(target, rows)
    traits = [{"column": trait.column, "low": trait.low, "high": trait.high} for trait in scorer.spec.traits]
    return {"model": scorer.name, "traits": traits, "predictions": rows.to_dict("records"), "out": target or None}
