"""The report's tables. A figure with an interval has three columns: NAME, `NAME low` and `NAME high`."""

import numpy as np
import pandas
from pandas import DataFrame

from thinslice.analysis.findings import Findings
from thinslice.analysis.groups import group_table
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.lens import Pair
from thinslice.analysis.metrics import METRICS, Estimate, Interval, average, with_mean
from thinslice.corpus.cell_text import plain
from thinslice.corpus.clips import Corpus


def trait_names(corpus: Corpus) -> list[str]:
    return [*(trait.column for trait in corpus.traits), "mean"]


def _columns(estimates: dict[str, Estimate]) -> DataFrame:
    """A row for each trait, and then the mean's."""
    parts = (
        DataFrame(list(map(own.at, range(len(own.value)))), columns=[name, f"{name} low", f"{name} high"])
        for name, own in estimates.items()
    )
    return pandas.concat(parts, axis=1)


def _means(heading: str, rows: dict[str, dict[str, Estimate]]) -> DataFrame:
    """The mean over the traits, for each of some rows."""
    return DataFrame([{heading: name, **_columns(estimates).iloc[-1]} for name, estimates in rows.items()])


def tables_of(held: HeldOut, found: Findings) -> dict[str, DataFrame]:
    traits = DataFrame({"trait": trait_names(held.corpus)})
    counts = [*(~np.isnan(held.corpus.labels)).sum(0), len(held.ids)]
    gaps = {"as they are": found.gap, "with --human-correlations": found.human_gap}
    tables = {
        "metrics": traits.assign(clips=counts).join(_columns({name: found.model[name] for name in METRICS})),
        "yes_or_no": _means("trait", found.classes),
        "baselines": _baselines(traits, found),
        "raters": _raters(traits, found),
        "leaks": _leaks(held, found),
        "modalities": _means(
            "modality", {name: {"r alone": own.alone, "r added": own.added} for name, own in found.modalities.items()}
        ),
        "intervals": _intervals(traits, held, found),
        "correlations": DataFrame([{"scores": name, **own._asdict()} for name, own in gaps.items() if own]),
        "groups": group_table(held),
        **_explanations(traits, found),
        "projections": _projections(found),
        "slices": DataFrame(
            {"seconds": seconds, "clips": own.clips, **_cells({"r": own.r.at(), "change in r": own.loss.at()})}
            | {"coverage": own.coverage}
            for seconds, own in found.slices.items()
        ),
    }
    return {name: table for name, table in tables.items() if len(table)}


def _cells(intervals: dict[str, Interval]) -> dict[str, float]:
    return {
        name + end: value
        for name, own in intervals.items()
        for end, value in zip(("", " low", " high"), own, strict=True)
    }


def _explanations(traits: DataFrame, found: Findings) -> dict[str, DataFrame]:
    def pair(own: Pair) -> dict[str, float]:
        return _cells({"raters' r": own.raters, "model's r": own.model})

    model = dict(zip(traits["trait"], found.model["r"].value.tolist(), strict=True))
    tables = {
        "confounds": DataFrame(
            {"column": column, "trait": trait, **_cells({"r alone": own.alone}), "model's r": model[trait]}
            | _cells({"with it held constant": own.held_constant})
            for (column, trait), own in found.confounds.items()
        ),
        "self_reports": DataFrame({"trait": trait, **pair(own)} for trait, own in found.self_reports.items()),
    }
    if lens := found.lens:
        explained = Estimate(*(with_mean(own[..., :-1].clip(min=0) ** 2) for own in vars(lens.with_scores).values()))
        figures = {
            "cues' r": lens.with_labels,
            "model's r": found.model["r"],
            "share of the model explained": explained,
        }
        tables["lens"] = DataFrame({"trait": trait, "cue": cue, **pair(own)} for (trait, cue), own in lens.cues.items())
        tables["cues"] = traits.join(_columns(figures))
    return tables


def _projections(found: Findings) -> DataFrame:
    curves = [("people", "probe's r", found.people_curve)]
    curves += [("raters", *own) for own in zip(("reliability", "model's r"), found.rater_curves or (), strict=False)]
    rows = []
    for more, figure, curve in ((more, figure, curve) for more, figure, curve in curves if curve):
        today = curve.sizes[-2]
        for position, size in enumerate(curve.sizes):
            kind = "measured" if size == today or (more == "people" and size < today) else "projected"
            kind = "twice today's" if size > today else kind
            rows.append([more, figure, round(size, more == "raters"), kind, *curve.values.at(position)])
        rows.append([more, figure, round(today, more == "raters"), "projected from half", *curve.check.at()])
    return DataFrame(rows, columns=["number of", "figure", "size", "kind", "value", "value low", "value high"])


def _baselines(traits: DataFrame, found: Findings) -> DataFrame:
    rivals = [("training mean", "1-MAE", found.training_mean)]
    rivals += [("probe", metric, found.probe) for metric in ("r", "1-MAE") if found.probe]
    return pandas.concat(
        DataFrame({"baseline": rival, "metric": metric, **traits, "model": found.model[metric].value})
        .assign(**{"its value": own[metric].value})
        .join(_columns({"difference": found.model[metric] - own[metric]}))
        for rival, metric, own in rivals
    )  # fmt: skip


def _raters(traits: DataFrame, found: Findings) -> DataFrame:
    if not (own := found.raters):
        return DataFrame()
    model = {"model's r": own.model, "difference": own.model - own.human} if own.model else {}
    return traits.join(_columns({"raters' r": own.human} | model)).assign(ICC=own.icc, ceiling=own.ceiling)


def _leaks(held: HeldOut, found: Findings) -> DataFrame:
    if not found.leaks:
        return DataFrame()
    rows = {"all": found.model, "without leaks": found.without_leaks, **found.leaks}
    table = _means(
        "held-out clips", {name: {key: own[key] for key in ("r", "1-MAE")} for name, own in rows.items() if own}
    )
    masks = {"all": np.ones(len(held.ids), int), "without leaks": held.clean, **held.leaks}
    table.insert(1, "clips", [masks[name].sum() for name in table["held-out clips"]])
    return table


def _intervals(traits: DataFrame, held: HeldOut, found: Findings) -> DataFrame:
    if found.coverage is None or held.plain is None:
        return DataFrame()
    widths = average(held.plain[2] - held.plain[1], 0) * [trait.high - trait.low for trait in held.corpus.traits]
    return traits.assign(coverage=found.coverage, width=with_mean(widths))


def predictions(held: HeldOut) -> DataFrame:
    clips, ends = held.corpus.clips, held.plain[1:] if held.plain else [np.nan * held.scores] * 2
    columns = {"file": [clip.name for clip in clips], "person": [clip.person for clip in clips], "clip": held.ids}
    by_trait = np.stack([held.calibrated, *ends, held.corpus.labels]).transpose(2, 0, 1)
    for trait, values in zip(held.corpus.traits, by_trait, strict=True):
        columns |= dict(zip([*trait.score_columns, f"{trait.column}_rated"], trait.on_scale(values), strict=True))
    leaks = ["; ".join(kind for kind, mask in held.leaks.items() if mask[position]) for position in range(len(clips))]
    others = {"fold": np.broadcast_to(held.folds, len(clips)) + 1, **held.cues}
    others |= {f"group_{plain(title)}": values for title, values in held.corpus.groups.items()}
    others |= {f"covariate_{plain(title)}": values for title, values in held.corpus.covariates.items()}
    return DataFrame(columns | {"leak": leaks} | {name: own for name, own in others.items() if name not in columns})
