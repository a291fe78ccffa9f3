"""`predict`: a few files here, a large folder on Ray Data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from thinslice import files
from thinslice.cluster.session import is_embedded
from thinslice.corpus.clips import Clip
from thinslice.corpus.export import Table, check_destination, write_table
from thinslice.corpus.unrated import clips_to_score
from thinslice.features.extract import Decoded
from thinslice.files import Place
from thinslice.progress import count, say, stage
from thinslice.scoring.model import Model
from thinslice.workflows.models import load

MANY = 200  # files; for fewer, starting Ray on this machine takes longer than it saves
MANY_ON_A_CLUSTER = 16
CLIPS_A_JOB = 16


def predict(
    paths: Sequence[Place],
    *,
    model: Place,
    out: Place | None = None,
    human_correlations: bool = False,
    home: Place | None = None,
) -> dict[str, Any]:
    clips, target = clips_to_score(paths), files.absolute(out) if out else ""
    if target:
        check_destination(target, [files.absolute(path) for path in paths])
    scorer = load(model, home=home)
    say(f"Using {scorer.name}.")
    table: Table = []
    with stage(f"Scoring {count(len(clips), 'clip')}") as update:
        if len(clips) >= (MANY if is_embedded() else MANY_ON_A_CLUSTER):
            done: dict[int, Table] = {}
            for number, rows in _on_ray(scorer, clips, human_correlations):
                done[number] = rows
                scored = sum(map(len, done.values()))
                update(scored / len(clips), count(scored, "clip"))
            table = [row for number in sorted(done) for row in done[number]]
        else:
            for row in scorer.score(clips, scorer.decode(clips), human_correlations):
                table.append(row)
                update(len(table) / len(clips), count(len(table), "clip"))
    if target:
        write_table(target, table)
    traits = [{"column": trait.column, "low": trait.low, "high": trait.high} for trait in scorer.manifest.traits]
    return {"model": scorer.name, "traits": traits, "predictions": table, "out": target or None}


@cache
def _model(folder: str) -> Model:
    return Model(folder)


@dataclass(frozen=True)
class _Job:
    folder: str
    clips: list[Clip]
    human: bool

    def decode(self) -> Iterable[Decoded]:
        return _model(self.folder).decode(self.clips)

    def finish(self, decoded: Iterable[Decoded]) -> Table:
        return list(_model(self.folder).score(self.clips, decoded, self.human))


def _on_ray(scorer: Model, clips: list[Clip], human: bool) -> Iterator[tuple[int, Table]]:
    from thinslice.cluster.data import run_jobs

    jobs = [
        _Job(scorer.folder, clips[start : start + CLIPS_A_JOB], human) for start in range(0, len(clips), CLIPS_A_JOB)
    ]
    return run_jobs(jobs, scorer.manifest.blueprint.recipe.anywhere(), encoders=True)
