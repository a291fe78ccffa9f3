"""Fit a `LinearModel`: ridge regression for each input, then non-negative weights that mix them (stacking).

With the standardised summaries X, their centred labels Y, and the eigendecomposition XᵀX = V diag(s) Vᵀ, the ridge
solution for a penalty λ is W = V diag(1 / (s + λ)) Vᵀ XᵀY (Hoerl and Kennard, 1970), so one decomposition serves every
penalty. With the hat matrix H = X V diag(1 / (s + λ)) Vᵀ Xᵀ + 1/n, the residuals of a person g's clips from a fit
without that person are (I - H_gg)⁻¹ (Y_g - X_g W): the block form of the PRESS residuals (Allen, 1974).

The differences D between some clips' summaries and those of their degraded copies say how noise, bandwidth and
reverberation move a summary. The penalty is λ Wᵀ(I + γ DᵀD) W, so W nearly ignores those directions: a soft form of
nuisance attribute projection (Solomonoff, Campbell and Boardman, 2005). It is plain ridge on X (I + γ DᵀD)^-1/2.

Clips whose labels are less sure, as with fewer raters, get less weight: each row of X and Y is scaled by its root.

Every choice is made on those leave-one-person-out residuals. So no clip is set aside, and an input that says nothing
about new people gets no weight.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import Linear

from thinslice.models.layers import Standardise
from thinslice.models.linear import LinearModel

PENALTIES = 2.0 ** torch.arange(-7, 11)  # the features are scaled so that a clip's have a norm of about 1
CHUNK = 2048  # clips at a time
LARGEST_GROUP = 256  # a person with more clips is left out in parts
FEWEST_CLIPS = 5
NUISANCE_WEIGHT = 4.0  # of the degraded copies together, against all the clips at a penalty of 1
PLENTY = 1.5  # times as many labels
PENALTY_STD = 1.0  # octaves by which a component's penalty is expected to differ from the best for all
MIXING_STD = 0.4  # how far a trait's weight for an input is expected to lie from that of all the traits


@torch.no_grad()
def fit_ridges(
    ridges: Sequence[LinearModel],
    summaries_of: Callable[[str], Iterable[np.ndarray | None]],
    copies_of: Callable[[str], np.ndarray],
    rated: Sequence[np.ndarray],
    people: np.ndarray,
    weights: np.ndarray,
) -> list[Tensor]:
    """Fit some models to as many sets of labels, and return each one's leave-one-person-out scores.

    Args:
        ridges: The models, which are changed in place.
        summaries_of: Gives each clip's summary of an input, or None where the clip lacks it.
        copies_of: Gives pairs of an input's summaries, of a clip and of its degraded copy: (pairs, 2, width).
        rated: For each model, the labels (clips, traits); NaN is missing.
        people: Each clip's person, as a number.
        weights: Each clip's, on any scale.
    """
    first, device = ridges[0], ridges[0].mean.device
    labels = torch.from_numpy(np.stack(rated, 1)).float().to(device)  # (clips, sets, traits)
    means = labels.nanmean(0).nan_to_num(0.5)
    targets = labels - means
    parts = torch.full((len(ridges), len(labels), len(first.inputs), labels.shape[2]), torch.nan, device=device)
    for m, name in enumerate(first.inputs):
        standardise, linears = cast(Standardise, first.standardise[m]), [cast(Linear, one.linear[m]) for one in ridges]
        rows, summaries = _stacked(summaries_of(name), len(labels), linears[0].in_features)
        for linear in linears:
            linear.weight.zero_()
            linear.bias.zero_()
        parts[:, rows, m] = 0.0
        if len(rows) < FEWEST_CLIPS:
            continue
        standardise.fit(summaries[:: 1 + len(rows) // 10_000].to(device))
        for ridge in ridges:
            ridge.standardise[m] = standardise
        pairs = standardise(torch.from_numpy(copies_of(name)).float().reshape(-1, 2, summaries.shape[1]).to(device))
        for traits, known in _label_groups(targets[rows].nanmean(1)):
            chosen = rows[known.cpu().numpy()]
            roots = torch.from_numpy(np.sqrt(weights[chosen] / weights[chosen].mean())).float().to(device)[:, None]
            rated_summaries = summaries if known.all() else summaries[known.cpu()]
            x = _Features(rated_summaries, standardise, pairs[:, 1] - pairs[:, 0], roots)
            solved = _solve(x, targets[chosen][:, :, traits].nan_to_num(), people[chosen])
            for own, linear, (weight, bias, left_out) in zip(parts, linears, solved, strict=True):
                linear.weight[traits], linear.bias[traits] = weight.T, bias
                for some in np.split(np.flatnonzero(~known.cpu()), range(CHUNK, len(rows), CHUNK)):
                    own[rows[some, None], m, traits] = linear(standardise(summaries[some.tolist()].to(device)))[
                        :, traits
                    ]
                own[chosen[:, None], m, traits] = left_out
    for ridge, mean, own, wanted in zip(ridges, means, parts, targets.unbind(1), strict=True):
        ridge.mean.copy_(mean)
        _fit_mixing(ridge, own, wanted)
        _fit_sharing(ridge, ridge.mix(own) - mean, wanted)
    return [ridge.mix(own).cpu() for ridge, own in zip(ridges, parts, strict=True)]


def _stacked(found: Iterable[np.ndarray | None], count: int, width: int) -> tuple[np.ndarray, Tensor]:
    rows: list[int] = []
    summaries = np.empty((count, width), np.float16)
    for row, summary in enumerate(found):
        if summary is not None:
            summaries[len(rows)] = summary
            rows.append(row)
    return np.array(rows, int), torch.from_numpy(summaries[: len(rows)])


def _label_groups(targets: Tensor) -> Iterator[tuple[list[int], Tensor]]:
    """The traits that are labelled on the same clips share one decomposition. A few gaps count as the mean."""
    known = ~targets.isnan()
    known[:, known.float().mean(0) >= 0.97] = True
    patterns, groups = known.unique(dim=1, return_inverse=True)
    for group, pattern in enumerate(patterns.T):
        if pattern.sum() >= FEWEST_CLIPS:
            yield (groups == group).nonzero()[:, 0].tolist(), pattern


class _Features:
    """Standardised, centred summaries, made on demand from half precision so that 100,000 clips fit in memory."""

    def __init__(self, summaries: Tensor, standardise: torch.nn.Module, nuisance: Tensor, roots: Tensor) -> None:
        """`roots` (clips, 1) are those of the clips' weights, whose mean is 1."""
        self.roots = roots
        self.summaries, self.standardise, self.device = summaries, standardise, nuisance.device
        self.count, self.width = summaries.shape
        self.scale, self.centre = self.width**-0.5, torch.zeros(self.width, device=self.device)
        _, strengths, self.directions = torch.linalg.svd(nuisance * self.scale, full_matrices=False)
        self.removed = 1 - (1 + NUISANCE_WEIGHT * self.count / max(1, len(nuisance)) * strengths.square()).rsqrt()
        self.centre = (
            torch.cat([own.T @ block for own, block in zip(roots.split(CHUNK), self.blocks(), strict=True)]).sum(0)
            / self.count
        )

    def __getitem__(self, rows: slice | np.ndarray) -> Tensor:
        return (
            self.transformed(self.standardise(self.summaries[rows].to(self.device)))
            .sub_(self.centre)
            .mul_(self.roots[rows])
        )

    def transformed(self, x: Tensor) -> Tensor:
        """Scaled, and shrunk along the nuisance's directions. The map is symmetric, so it serves for weights too."""
        return (x - (x @ self.directions.T * self.removed) @ self.directions).mul_(self.scale)

    def blocks(self) -> Iterator[Tensor]:
        return (self[start : start + CHUNK] for start in range(0, self.count, CHUNK))


def _solve(x: _Features, targets: Tensor, people: np.ndarray) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each set of `targets` (clips, sets, traits): the weights (width, traits), the bias, and left-out scores."""
    offsets, traits = (targets * x.roots[..., None].square()).mean(0), targets.shape[2]
    y = (targets - offsets).flatten(1) * x.roots
    if x.count <= x.width:
        whole = x[:]
        variances, left = torch.linalg.eigh(whole @ whole.T)
        kept = variances > 1e-4
        variances, axes = variances[kept], whole.T @ (left[:, kept] * variances[kept].rsqrt())
    else:
        covariance = y.new_zeros(x.width, x.width)
        for block in x.blocks():
            covariance.addmm_(block.T, block)
        variances, axes = torch.linalg.eigh(covariance)
    shrinkage = 1 / (variances.clamp(min=0) + PENALTIES.to(y.device)[:, None])  # (penalties, axes)
    moments = axes.T @ torch.stack(
        [block.T @ part for block, part in zip(x.blocks(), y.split(CHUNK), strict=True)]
    ).sum(0)
    solutions = shrinkage[:, :, None] * moments  # (penalties, axes, traits)

    errors = y.new_empty(len(PENALTIES), *y.shape)
    for rows in _people_by_size(people):  # (people, clips of each)
        z = x[rows] @ axes
        identity = torch.eye(rows.shape[1], device=y.device)
        for p in range(len(PENALTIES)):
            leverage = (z * shrinkage[p]) @ z.mT + x.roots[rows] @ x.roots[rows].mT / x.count
            errors[p, rows] = torch.linalg.solve_ex(identity - leverage, y[rows] - z @ solutions[p]).result
    errors = errors.nan_to_num(0.0, 0.0, 0.0) if len(set(people)) > 1 else y.expand_as(errors)
    for offset, own, *paths in zip(offsets, *(one.split(traits, -1) for one in (y, errors, solutions)), strict=True):
        solution, error = _average_penalties(own, *paths)
        weight = axes @ solution
        yield x.transformed(weight.T).T, offset - x.centre @ weight, offset + (own - error) / x.roots


def _average_penalties(y: Tensor, errors: Tensor, solutions: Tensor) -> tuple[Tensor, Tensor]:
    """One solution and its left-out errors, from those of every penalty (Bayesian model averaging).

    A penalty's weight is its Gaussian pseudo-likelihood, MSE^(-n/2), times a log-normal prior around the best one.
    """
    # Traits share much, and what they share is the easiest to learn. So each principal component of the labels gets
    # a penalty of its own. Penalties are averaged by their evidence: picking one would jump from fold to fold.
    std = y.std(0).clamp(min=1e-6)
    # A penalty both filters and shrinks. One factor for each undoes the shrinking, so that it is chosen as a filter.
    scores = (y - errors) / std
    gains = ((scores * y / std).sum((1, 2)) / scores.square().sum((1, 2)).clamp(min=1e-12)).clamp(1, 2)[:, None, None]
    errors, solutions = y - gains * (y - errors), gains * solutions
    basis = torch.linalg.eigh((y / std).T @ (y / std)).eigenvectors
    losses = (errors / std @ basis).square().mean(1).clamp(min=1e-12)  # (penalties, components)
    octaves = torch.arange(len(PENALTIES), device=y.device) - losses.sum(1).argmin()
    evidence = (-0.5 * len(y) * losses.log() - 0.5 * (octaves[:, None] / PENALTY_STD) ** 2).softmax(0)

    def averaged(by_penalty: Tensor) -> Tensor:
        return ((by_penalty / std @ basis) * evidence[:, None]).sum(0) @ basis.T * std

    return averaged(solutions), averaged(errors)


def _people_by_size(people: np.ndarray) -> Iterator[np.ndarray]:
    order = np.argsort(people, kind="stable")
    by_size: dict[int, list[np.ndarray]] = {}
    for own in np.split(order, np.flatnonzero(np.diff(people[order])) + 1):
        for part in np.array_split(own, -(-len(own) // LARGEST_GROUP)):
            by_size.setdefault(len(part), []).append(part)
    for size, groups in by_size.items():
        step = CHUNK // size
        yield from (np.stack(groups[start : start + step]) for start in range(0, len(groups), step))


def _fit_mixing(ridge: LinearModel, parts: Tensor, targets: Tensor) -> None:
    """For each set of inputs, weights from the clips that have them all: stacked regression (Breiman, 1996)."""
    std = targets.square().nanmean(0).sqrt().nan_to_num(1.0).clamp(min=1e-6)
    for present in range(1, len(ridge.mixing)):
        members = [m for m in range(parts.shape[1]) if present >> m & 1]
        usable = ~parts[:, members].isnan().any(1) & ~targets.isnan()  # (clips, traits)
        x, y = parts[:, members].nan_to_num() * usable[:, None] / std, targets.nan_to_num() * usable / std
        products, moments = torch.einsum("nak,nbk->kab", x, x), torch.einsum("nak,nk->ka", x, y)
        even = torch.full_like(moments[:1], 1 / len(members))
        pooled = _non_negative(products.sum(0, keepdim=True), moments.sum(0, keepdim=True), even, 1.0)
        ridge.mixing[present, members] = _non_negative(products, moments, pooled, MIXING_STD**-2).T


def _fit_sharing(ridge: LinearModel, scores: Tensor, targets: Tensor) -> None:
    """Regress each scarcely labelled trait's residuals on the scores of traits with many more labels (ridge)."""
    known = ~targets.isnan()
    counts = known.sum(0)
    for trait, rows in enumerate(known.T):
        donors = counts >= PLENTY * counts[trait]
        if donors.any() and counts[trait] >= FEWEST_CLIPS:
            donors[trait] = True
            x, errors = scores[rows][:, donors], (targets - scores)[rows, trait]
            penalty = errors.var().clamp(min=1e-8) / MIXING_STD**2 * torch.eye(x.shape[1], device=x.device)
            ridge.sharing[donors, trait] += torch.linalg.solve(x.T @ x + penalty, x.T @ errors)


def _non_negative(products: Tensor, moments: Tensor, prior: Tensor, strength: float) -> Tensor:
    """Minimise wᵀAw - 2bᵀw + strength ‖w - prior‖² over w ≥ 0, by coordinate descent."""
    weights = prior.expand_as(moments).clone()
    for _ in range(100):
        before = weights.clone()
        for m in range(weights.shape[1]):
            gradient = moments[:, m] - (products[:, m] * weights).sum(1) + strength * (prior[:, m] - weights[:, m])
            weights[:, m] = (weights[:, m] + gradient / (products[:, m, m] + strength)).clamp(min=0)
        if (weights - before).abs().max() < 1e-6:
            break
    return weights
