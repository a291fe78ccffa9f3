"""The report's tables, each a list of rows."""

import numpy as np

from thinslice.corpus.clips import Corpus
from thinslice.corpus.export import Table
from thinslice.evaluation.heldout import HeldOut
from thinslice.evaluation.metrics import METRICS, Estimate, average, correlation_gap, estimate, mean_r, measure
from thinslice.evaluation.reliability import halves, icc, stack_ratings

MEAN = "mean"
FEWEST_FOR_R = 3  # people
SMALL_GROUP = 30  # people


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
        "groups": _groups(held),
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
    """One half of the raters, and the model, each against the same other half."""
    (ratings, raters), people = stack_ratings(held.corpus.ratings), held.corpus.people
    if sum(len(given) > 1 for given in held.corpus.ratings) < 10:
        return []
    # Each halving is centred, or pooling them would count one half's leniency as disagreement.
    sides = zip(*halves(ratings, raters), strict=True)
    firsts, seconds = (np.concatenate([half - average(half, 0) for half in side]) for side in sides)
    repeats = len(firsts) // len(people)
    seconds = np.where(np.isnan(firsts), np.nan, seconds)
    human, model = (
        estimate(side, seconds, np.tile(people, repeats))["r"] for side in (firsts, np.tile(held.scores, (repeats, 1)))
    )
    reliability = np.array([icc(ratings[:, :, trait], raters)[1] for trait in range(ratings.shape[2])])
    ceiling = np.sqrt(reliability.clip(min=0))
    return [
        {
            "trait": name,
            **ends("raters' r", human, trait),
            **ends("model's r", model, trait),
            **ends("difference", model - human, trait),
        }
        | {
            "ICC": float([*reliability, average(reliability)][trait]),
            "ceiling": float([*ceiling, average(ceiling)][trait]),
        }
        for trait, name in enumerate(trait_names(held.corpus))
    ]


def _leaks(held: HeldOut) -> Table:
    leaked = np.any([np.zeros(len(held.ids), bool), *held.leaks.values()], axis=0)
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
    (_, low, high), labels = held.plain, held.corpus.labels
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


def _groups(held: HeldOut) -> Table:
    corpus, rows = held.corpus, []
    labels, people = corpus.labels, corpus.people
    scores = np.where(np.isnan(labels), np.nan, held.scores)
    for column, values in {
        **corpus.groups,
        **({"language": held.languages} if len(set(held.languages)) > 1 else {}),
    }.items():
        members = {group: np.array(values) == group for group in sorted(set(values))}
        sizes = {group: len(set(people[clips])) for group, clips in members.items()}
        large = [group for group in members if sizes[group] >= SMALL_GROUP] or list(members)
        model, raters = (_impact_ratios(side, members, large) for side in (scores, labels))
        for group, clips in members.items():
            figures = measure(scores[clips], labels[clips])
            rows += [
                {"column": column, "group": group or "(not given)", "trait": trait.column, "people": sizes[group]}
                | {
                    "small": sizes[group] < SMALL_GROUP,
                    "r": float(figures["r"][t]) if sizes[group] >= FEWEST_FOR_R else np.nan,
                    "MAE": float(1 - figures["1-MAE"][t]) * (trait.high - trait.low),
                }
                | {
                    "model's mean": trait.on_scale(float(average(scores[clips, t]))),
                    "raters' mean": trait.on_scale(float(average(labels[clips, t]))),
                }
                | {"model's impact ratio": float(model[group][t]), "raters' impact ratio": float(raters[group][t])}
                for t, trait in enumerate(corpus.traits)
            ]
    return rows


def _impact_ratios(values: np.ndarray, members: dict[str, np.ndarray], large: list[str]) -> dict[str, np.ndarray]:
    """Each group's share above the overall median, over the highest share of a group that is not small."""
    medians = [np.median(column[~np.isnan(column)]) if (~np.isnan(column)).any() else np.nan for column in values.T]
    above = np.where(np.isnan(values), np.nan, values > medians)
    shares = {group: average(above[clips], 0) for group, clips in members.items()}
    highest = np.fmax.reduce([shares[group] for group in large])
    return {group: share / np.where(highest > 0, highest, np.nan) for group, share in shares.items()}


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
