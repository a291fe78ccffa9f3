"""What `compare` says."""

from typing import Any, TypedDict

from thinslice.analysis.comparison import Comparison
from thinslice.analysis.metrics import Estimate
from thinslice.progress import count
from thinslice.reports.verdict import NEGLIGIBLE


class Compared(TypedDict):
    models: list[str]
    clips: int
    people: int
    differences: list[dict[str, Any]]  # `model`, `against`, `trait`, both r, `difference`, and its `low` and `high`
    verdict: list[str]


def describe(found: Comparison) -> Compared:
    """Each model against the first. The intervals of the means hold at once, and so do those of single traits."""
    (first, base), *others = ((name, own["r"]) for name, own in found.metrics.items())
    means = Estimate.joined((r - base)[-1:] for _, r in others)
    traits = iter(Estimate.joined((r - base)[:-1] for _, r in others).simultaneous(found.people))
    who = f"On {count(found.clips, 'clip')} of {count(found.people, 'person', 'people')}"
    who += ", each scored by a fit without them" if found.out_of_fold else " whom none of them saw"
    rows, verdict = [], [] if found.same_labels else [f"Their labels differ, so those of {first} were used."]
    verdict += [f"Not all of them score {', '.join(found.left_out)}, so that is left out."] if found.left_out else []
    for (name, r), mean in zip(others, means.simultaneous(found.people), strict=True):
        intervals = [*(next(traits) for _ in found.traits), mean]
        for t, (trait, (value, low, high)) in enumerate(zip([*found.traits, "mean"], intervals, strict=True)):
            figures = {
                "r": float(r.value[t]),
                "against r": float(base.value[t]),
                "difference": value,
                "low": low,
                "high": high,
            }
            rows.append({"model": name, "against": first, "trait": trait} | figures)
        relation = (
            "much the same as" if abs(mean.value) < NEGLIGIBLE else "better than" if mean.low > 0 else "worse than"
        )
        verdict.append(
            f"{who}, {name} is {relation if mean.low * mean.high > 0 else 'not measurably different from'} {first}: "
            f"mean r {r.value[-1]:.3f} against {base.value[-1]:.3f}, a difference of {mean.value:+.3f} "
            f"(95% interval {mean.low:+.3f} to {mean.high:+.3f})."
        )
    return Compared(
        models=list(found.metrics), clips=found.clips, people=found.people, differences=rows, verdict=verdict
    )
