"""One self-contained page, with its tables and plots beside it."""

import base64
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from pandas import DataFrame

from thinslice import files
from thinslice.analysis.calibration import HUMAN_GAP
from thinslice.analysis.findings import findings_of
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import METRICS
from thinslice.corpus.export import table_bytes
from thinslice.learners.learner import History
from thinslice.progress import count
from thinslice.reports import lens_plots, plots
from thinslice.reports.formats import for_page, latex, tidy
from thinslice.reports.methods import Methods, methods
from thinslice.reports.pages import PAGES
from thinslice.reports.results import Figures
from thinslice.reports.standings import Standings
from thinslice.reports.tables import predictions, tables_of
from thinslice.reports.verdict import verdict
from thinslice.runs.bundling import training_data
from thinslice.runs.planning import tested_splits
from thinslice.runs.run import Run
from thinslice.runs.table import read_held_out, write_held_out
from thinslice.scoring.bundle import TrainingData
from thinslice.scoring.spec import ModelSpec
from thinslice.store.dataset import Reject
from thinslice.store.home import HELD_OUT


@dataclass
class Context:
    """What a report shows besides the held-out table."""

    title: str
    card: dict[str, str]
    histories: dict[str, History] = field(default_factory=dict)
    rejects: Sequence[Reject] = ()
    standings: Standings | None = None
    methods: Methods = Methods()


def write_report(folder: str, table: HeldOut, context: Context) -> Figures:
    """Store the held-out `table` in the `folder`, write the report on what was stored, and return its headlines."""
    write_held_out(f"{folder}/{HELD_OUT}", table)
    held, standings = read_held_out(f"{folder}/{HELD_OUT}"), context.standings
    found = findings_of(held)
    tables, words = tables_of(held, found), verdict(held, found) + ([standings.lead] if standings else [])
    if standings:
        tables |= {"trials": standings.table} | ({"systems": standings.systems} if len(standings.systems) else {})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = {
            "scatter": plots.scatter(held, found.model["r"].value),
            "histograms": plots.histograms(held),
            "curves": plots.curves(context.histories),
            "correlations": plots.trait_correlations(held),
            "modalities": plots.modalities(found.modalities),
            "lens": lens_plots.lens(found.lens),
            "projections": lens_plots.projections(found),
            "slices": lens_plots.slices(found),
            "sweep": plots.sweep(standings) if standings else {},
        }
    # The page names nobody. Names stand only in these two tables and the held-out one, where `forget` finds them.
    named = {"predictions": predictions(held), "rejects": DataFrame(context.rejects)}
    parts = {f"{folder}/{name}.csv": table_bytes(table) for name, table in (tables | named).items() if len(table)}
    parts |= {f"{folder}/tidy/{name}.csv": table_bytes(tidy(table)) for name, table in tables.items()}
    parts |= {f"{folder}/latex/{name}.tex": latex(table) for name, table in tables.items()}
    parts |= {
        f"{folder}/methods.txt": "\n\n".join([*own[:2], *own.references]).encode()
        for own in [context.methods]
        if own.paragraph
    }
    for name, svg in (plot for group in drawn.values() for plot in group.items()):
        stem = re.sub(r"\W+", "-", name.lower())[-60:]
        parts[f"{folder}/plots/{stem}.svg"] = svg
    page = PAGES.get_template("report.html").render(
        context=context,
        verdict=words,
        tables={name: for_page(table) for name, table in tables.items()},
        plots={
            group: {name: base64.b64encode(svg).decode() for name, svg in own.items()} for group, own in drawn.items()
        },
        has_people=held.corpus.has_people,
        most_traits=plots.MOST_TRAITS,
    )
    for place, content in (parts | {f"{folder}/report.html": page.encode()}).items():
        files.write(place, content)
    for outdated in set(files.listing(folder, deep=True)) - {*parts, f"{folder}/report.html", f"{folder}/{HELD_OUT}"}:
        files.delete(outdated)
    return Figures(
        verdict=words,
        mean_r=found.model["r"].at().value,
        metrics={
            row.pop("trait"): row | {name: own[name].at().value for name in own if name not in row}
            for row in tables["metrics"].to_dict("records")
            for own in [found.classes.get(row["trait"], {})]
        },
        human_correlation_gap=found.human_gap.gap if found.human_gap else None,
        slices=tables["slices"].to_dict("records") if held.slices else [],
        report=f"{folder}/report.html",
    )


def run_context(run: Run, held: HeldOut, name: str, standings: Standings | None, command: str) -> Context:
    folds = len(tested_splits(run))
    method = f"Out of fold, over {folds} folds; the final model is another." if folds > 1 else "One held-out split."
    method += " Each fold's recipe won the sweep among the other folds' people." if standings and folds > 1 else ""
    if "text" in run.recipe.data.modalities and "text" not in run.spec.modalities:
        method += " Words are not read: too few clips have any, or those of a sample from every fold added nothing."
    card = model_card(run.spec, training_data(run), method, len(run.data.rejects))
    paragraph = methods(run.spec, held, method, command, run.recipe.training.seed)
    histories = {split.name: run.outcome(split).history for split in run.splits}
    return Context(f"thinslice: {name}", card, histories, run.data.rejects, standings, paragraph)


def logged_metrics(figures: Figures) -> dict[str, float]:
    """Under MLflow's names, such as `r/openness` and `1-MAE/mean`."""
    logged = {f"{name}/{trait}": row[name] for trait, row in figures["metrics"].items() for name in METRICS}
    return logged if (gap := figures["human_correlation_gap"]) is None else logged | {HUMAN_GAP: gap}


def model_card(spec: ModelSpec, data: TrainingData, evaluation: str, rejected: int) -> dict[str, str]:
    """`evaluation` says how the figures came about, and `rejected` how many clips could not be used."""
    languages = f", in {', '.join(data.languages)}" if data.languages else ""
    clips = count(len(data.clips), "generated clip" if data.generated else "clip")
    fitted = f" It was fitted on {data.people - data.unfitted_people:,} of them, and the others chose the epoch."
    return {
        "Model": f"{spec.learner.description}, reading {', '.join(spec.modalities)}."
        + (f" Faces are found by {spec.detector.name}." if "face" in spec.modalities else ""),
        "Pretrained parts": "; ".join(
            f"{role}: {own.name} at {own.revision[:12]}" for role, own in spec.sources.items()
        )
        or "None",
        "Traits": ", ".join(f"{trait.column} ({trait.low:g} to {trait.high:g})" for trait in spec.traits),
        "Training data": f"{clips} of {count(data.people, 'person', 'people')}, lasting {data.length_range}{languages}."
        f"{fitted if data.unfitted_people else ''} Fingerprint {data.fingerprint}.",
        "Evaluation": evaluation
        + (f" {count(rejected, 'clip')} could not be used; rejects.csv says why." if rejected else ""),
    }
