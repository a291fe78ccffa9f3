"""The report's tables, each a list of rows."""

from collections.abc import Iterable

import numpy as np

from thinslice.corpus.clips import Corpus
from thinslice.corpus.export import Table
from thinslice.evaluation.groups import group_table
from thinslice.evaluation.heldout import HeldOut
from thinslice.evaluation.metrics import METRICS, Estimate, average, correlation_gap, estimate, mean_r
from thinslice.evaluation.reliability import FEWEST_CLIPS, icc, mean_ratings, stack_ratings

MEAN = "mean"


def tables(held: HeldOut) -> dict[str, Table]:
    model = _estimate(held, held.scores)
    found = {
        "metrics": _metrics(held, model),
        "baselines": _baselines(held, model),
        "raters": _raters(held),
        "leaks": _leaks(held),
        "modalities": _modalities(held),
        "intervals": _intervals(held),
        "correlations": _correlations(held),
        "groups": group_table(held),
    }
    return {name: rows for name, rows in found.items() if rows}


def trait_names(corpus: Corpus) -> list[str]:
    return [*(trait.column for trait in corpus.traits), MEAN]


def ends(name: str, values: Estimate, trait: int = -1) -> dict[str, float]:
    return dict(zip((name, f"{name} low", f"{name} high"), values.at(trait), strict=True))


def _estimate(held: HeldOut, scores: np.ndarray, rows: np.ndarray | slice = slice(None)) -> dict[str, Estimate]:
    return estimate(scores[rows], held.corpus.labels[rows], held.corpus.people[rows], held.means[rows])


def _metrics(held: HeldOut, model: dict[str, Estimate]) -> Table:
    counts = [*(~np.isnan(held.corpus.labels)).sum(0).tolist(), len(held.ids)]
    return [
        {"trait": name, "clips": counts[trait]}
        | {key: value for metric in METRICS for key, value in ends(metric, model[metric], trait).items()}
        for trait, name in enumerate(trait_names(held.corpus))
    ]


def _baselines(held: HeldOut, model: dict[str, Estimate]) -> Table:
    rivals = [("training mean", "1-MAE", _estimate(held, held.means))]
    if held.probe is not None:
        probe = _estimate(held, held.probe)
        rivals += [("probe", "r", probe), ("probe", "1-MAE", probe)]
    return [
        {"baseline": rival, "metric": metric, "trait": name, "model": float(model[metric].value[trait])}
        | {
            "its value": float(figures[metric].value[trait]),
            **ends("difference", model[metric] - figures[metric], trait),
        }
        for rival, metric, figures in rivals
        for trait, name in enumerate(trait_names(held.corpus))
    ]


def _raters(held: HeldOut) -> Table:
    """One half of the raters against the other, the reference; and a model that never learnt from the reference."""
    ratings, people = held.corpus.ratings, np.tile(held.corpus.people, len(held.halvings))
    if not held.halvings or sum(len(given) > 1 for given in ratings) < FEWEST_CLIPS:
        return []

    def pooled(sides: Iterable[np.ndarray]) -> np.ndarray:
        """Each halving is standardised, or pooling them would count one half's use of the scale as disagreement."""
        centred = [side - average(side, 0) for side in sides]
        return np.concatenate([side / np.sqrt(average(side**2, 0)).clip(min=1e-9) for side in centred])

    firsts = pooled(mean_ratings(ratings, [halving.first for halving in held.halvings]))
    references = pooled(mean_ratings(ratings, [halving.reference for halving in held.halvings]))
    references[np.isnan(firsts)] = np.nan
    figures = {"raters' r": estimate(firsts, references, people)["r"]}
    if held.refitted:
        figures["model's r"] = estimate(pooled(held.refitted), references, people)["r"]
        figures["difference"] = figures["model's r"] - figures["raters' r"]
    values, raters = stack_ratings(ratings)
    reliability = np.array([icc(values[:, :, trait], raters)[1] for trait in range(values.shape[2])])
    ceiling = np.sqrt(reliability.clip(min=0))
    return [
        {"trait": name}
        | {key: value for title, own in figures.items() for key, value in ends(title, own, trait).items()}
        | {
            "ICC": float([*reliability, average(reliability)][trait]),
            "ceiling": float([*ceiling, average(ceiling)][trait]),
        }
        for trait, name in enumerate(trait_names(held.corpus))
    ]


def _leaks(held: HeldOut) -> Table:
    leaked = ~held.clean
    if not leaked.any():
        return []
    rows = []
    for name, clips in {"all": np.ones_like(leaked), "without leaks": ~leaked, **held.leaks}.items():
        if clips.any():
            figures = _estimate(held, held.scores, clips)
            rows.append(
                {
                    "held-out clips": name,
                    "clips": int(clips.sum()),
                    **ends("r", figures["r"]),
                    **ends("1-MAE", figures["1-MAE"]),
                }
            )
    return rows


def _modalities(held: HeldOut) -> Table:
    everything = max(held.by_set, key=len)
    clips = held.having(everything)
    if len(held.by_set) < 2 or clips.sum() < 10:
        return []
    figures = {name: _estimate(held, scores, clips)["r"] for name, scores in held.by_set.items()}
    rows = []
    for modality in everything.split("+"):
        rest = "+".join(other for other in everything.split("+") if other != modality)
        rows.append(
            {
                "modality": modality,
                **ends("r alone", figures[modality]),
                **ends("r added", figures[everything] - figures[rest]),
            }
        )
    return rows


def _intervals(held: HeldOut) -> Table:
    if held.plain is None or np.isnan(held.plain[1]).all():
        return []
    (_, low, high), labels = held.plain, np.where(held.clean[:, None], held.corpus.labels, np.nan)
    covered = average(np.where(np.isnan(low + labels), np.nan, (low <= labels) & (labels <= high)), 0)
    widths = average(high - low, 0) * [trait.high - trait.low for trait in held.corpus.traits]
    figures = zip(trait_names(held.corpus), [*covered, average(covered)], [*widths, average(widths)], strict=True)
    return [{"trait": name, "coverage": float(share), "width": float(width)} for name, share, width in figures]


def _correlations(held: HeldOut) -> Table:
    if len(held.corpus.traits) < 2:
        return []
    kinds = {"as they are": held.scores}
    if held.human is not None and not np.allclose(held.human[0], held.scores):
        kinds["with --human-correlations"] = held.human[0]
    labels = held.corpus.labels
    return [
        {"scores": name, "gap": correlation_gap(scores, labels), "r": mean_r(scores, labels)}
        for name, scores in kinds.items()
    ]


def predictions(held: HeldOut) -> Table:
    rows = []
    for position, clip in enumerate(held.corpus.clips):
        row: dict[str, object] = {"file": clip.name, "person": clip.person, "clip": held.ids[position]}
        for t, trait in enumerate(held.corpus.traits):
            low, high = (side[position, t] for side in held.plain[1:]) if held.plain else (np.nan, np.nan)
            values = {
                "": held.scores[position, t],
                "_low": low,
                "_high": high,
                "_rated": held.corpus.labels[position, t],
            }
            row |= {trait.column + suffix: trait.on_scale(value) for suffix, value in values.items()}
        rows.append(row | {"leak": "; ".join(kind for kind, clips in held.leaks.items() if clips[position])})
    return rows
