"""How the scores of groups of people compare, and which differences are more than chance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas

from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import RESAMPLES, average, measure
from thinslice.corpus.clips import FEWEST_IN_GROUP

SMALL_GROUP = 30  # people
FOUR_FIFTHS = 0.8
FALSE_ALARMS = 0.04  # over all traits and columns together. The test is approximate, so this leaves a margin to 5%


@dataclass(frozen=True)
class Column:
    title: str
    members: dict[str, np.ndarray]  # each group's clips
    sizes: dict[str, int]  # in people

    @property
    def large(self) -> list[str]:
        return [group for group, size in self.sizes.items() if size >= SMALL_GROUP]


@dataclass(frozen=True)
class Disparity:
    """A group whose share of high scores is under four fifths of another's, in a column that passed the test."""

    column: str
    trait: str
    group: str
    model: float  # the impact ratio
    raters: float  # the ratio of the same two groups in the labels
    low: float  # the ends of the paired interval of the model's ratio less the raters'
    high: float


def _columns(held: HeldOut) -> Iterator[Column]:
    people = held.corpus.people
    languages = {"language": held.languages} if len(set(held.languages)) > 1 else {}
    for title, values in (held.corpus.groups | languages).items():
        members = {group or "(not given)": np.array(values) == group for group in sorted(set(values))}
        sizes = {group: len(set(people[clips])) for group, clips in members.items()}
        shown = {group: size for group, size in sizes.items() if size >= FEWEST_IN_GROUP}
        if shown:
            yield Column(title, {group: members[group] for group in shown}, shown)


def _above_median(held: HeldOut) -> np.ndarray:
    """For the scores and for the labels, 1 above the trait's median, else 0: (2, clips, traits); NaN where unrated."""
    labels = held.corpus.labels
    sides = np.ma.masked_invalid(np.stack([np.where(np.isnan(labels), np.nan, held.scores), labels]))
    return (sides > np.ma.median(sides, axis=1, keepdims=True)).astype(float).filled(np.nan)


def _ratio(share: np.ndarray, highest: np.ndarray) -> np.ndarray:
    return share / np.where(highest > 0, highest, np.nan)


def group_table(held: HeldOut) -> pandas.DataFrame:
    """A row for each group and trait. A group's impact ratio is its share above the median over the highest share."""
    traits, labels, above, parts = held.corpus.traits, held.corpus.labels, _above_median(held), []
    scores, (low, high) = np.where(np.isnan(labels), np.nan, held.scores), np.array([(t.low, t.high) for t in traits]).T
    for column in _columns(held):
        shares = {group: average(above[:, clips], 1) for group, clips in column.members.items()}
        highest = np.fmax.reduce([shares[group] for group in column.large or shares])
        for group, clips in column.members.items():
            figures, (model, raters) = measure(scores[clips], labels[clips]), _ratio(shares[group], highest)
            part = {
                "column": column.title,
                "group": group,
                "trait": [trait.column for trait in traits],
                "people": column.sizes[group],
                "small": column.sizes[group] < SMALL_GROUP,
                "r": figures["r"],
                "MAE": (1 - figures["1-MAE"]) * (high - low),
                "model's mean": low + average(scores[clips], 0) * (high - low),
                "raters' mean": low + average(labels[clips], 0) * (high - low),
                "model's impact ratio": model,
                "raters' impact ratio": raters,
            }
            parts.append(pandas.DataFrame(part))
    return pandas.concat(parts) if parts else pandas.DataFrame()


def disparities(held: HeldOut) -> list[Disparity]:
    """For each column in which the model's scores differ by more than chance, its lowest impact ratio under 0.8."""
    columns = [column for column in _columns(held) if len(column.large) > 1]
    if not columns:
        return []
    above, people, found = _above_median(held), held.corpus.people, []
    for column, significant in zip(columns, _significant(columns, above[0], people), strict=True):
        shares = np.array([average(above[0, column.members[group]], 0) for group in column.large])  # (groups, traits)
        ratios = np.where(significant, np.nan_to_num(_ratio(shares, np.fmax.reduce(shares)), nan=1), 1)
        lowest, trait = divmod(int(ratios.argmin()), ratios.shape[1])
        if ratios[lowest, trait] < FOUR_FIFTHS:
            pair = [column.members[column.large[group]] for group in (lowest, int(np.nanargmax(shares[:, trait])))]
            figures = _paired_ratios(above[:, :, trait], pair, people, 0.05 / significant.size)
            found.append(Disparity(column.title, held.corpus.traits[trait].column, column.large[lowest], *figures))
    return found


def _by_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    sums = np.zeros((people.max() + 1, *values.shape[1:]))
    np.add.at(sums, people, values)
    return sums


def _significant(columns: list[Column], above: np.ndarray, people: np.ndarray) -> list[np.ndarray]:
    """For each column, the traits on which some large group's share differs from that of its other large groups.

    A score test with people as clusters: T = Σu / √Σu², where a person's u is the sum over their clips of
    (membership - its mean) (above - its mean). Flipping the signs of whole people gives the null distribution of the
    largest |T|, which holds the family-wise error (the max-T method, with a wild bootstrap).
    """
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (RESAMPLES, people.max() + 1))
    observed, largest = [], np.zeros(RESAMPLES)
    for column in columns:
        pool = np.any([column.members[group] for group in column.large], axis=0)
        values = np.where(pool[:, None], above, np.nan)
        statistics = []
        for group in column.large:
            member = np.where(np.isnan(values), np.nan, column.members[group][:, None])
            u = _by_person(np.nan_to_num((member - average(member, 0)) * (values - average(values, 0))), people)
            u /= np.maximum(np.linalg.norm(u, axis=0), 1e-9)
            statistics.append(np.abs(u.sum(0)))
            largest = np.maximum(largest, np.abs(signs @ u.astype(np.float32)).max(1))
        observed.append(np.max(statistics, axis=0))
    return [own > np.quantile(largest, 1 - FALSE_ALARMS) for own in observed]


def _paired_ratios(
    above: np.ndarray, pair: list[np.ndarray], people: np.ndarray, alpha: float
) -> tuple[float, float, float, float]:
    """The model's and the raters' ratio of two groups' shares, and an interval of their difference, over people.

    The trait was picked as the worst, so `alpha` is shared among the traits (Bonferroni).
    """
    terms = np.stack([[*np.nan_to_num(above) * clips, ~np.isnan(above[0]) & clips] for clips in pair])  # (2, 3, clips)
    sums = _by_person(np.moveaxis(terms, -1, 0), people)
    draws = np.random.default_rng(0).multinomial(len(sums), np.full(len(sums), 1 / len(sums)), RESAMPLES)
    totals = np.tensordot(np.vstack([np.ones(len(sums)), draws]), sums, 1)  # (1 + resamples, groups, 3)
    shares = _ratio(totals[..., :2], totals[..., 2:])
    model, raters = _ratio(shares[:, 0], shares[:, 1]).T
    low, high = np.quantile(np.nan_to_num(model - raters)[1:], [alpha / 2, 1 - alpha / 2])
    return float(model[0]), float(raters[0]), float(low), float(high)
