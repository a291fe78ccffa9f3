"""Whether a table's reverse-keyed items were recoded before it was saved. Reversing them again would spoil it."""

import numpy as np

from thinslice.errors import InputError
from thinslice.progress import some

FEWEST_ROWS = 20
Z_THRESHOLD = 4.0  # standard errors
LEAST_CORRELATION = 0.15  # acquiescence bias gives less


def reversed_already(answers: dict[str, np.ndarray], reverse: dict[str, np.ndarray], marked: list[str]) -> bool:
    """True if headers and answers both say so, False if nothing does, and else an InputError.

    In raw answers, a trait's reverse-keyed items correlate negatively with its other items.

    Args:
        answers: For each trait, (rows, items).
        reverse: For each trait, which of its items the key reverses.
        marked: The titles that are marked as reversed, such as BFI1r.
    """
    correlations, rows = [], 0
    for trait, flags in reverse.items():
        complete = answers[trait][~np.isnan(answers[trait]).any(1)]
        if flags.any() and not flags.all() and len(complete) >= FEWEST_ROWS:
            sides = complete[:, flags].mean(1), complete[:, ~flags].mean(1)
            if min(side.std() for side in sides) > 1e-9:
                correlations.append(np.corrcoef(*sides)[0, 1])
                rows += len(complete) - 3
    r = float(np.mean(correlations or [0]))
    sure = abs(r) > LEAST_CORRELATION and abs(r) * rows**0.5 > Z_THRESHOLD
    if marked and sure:
        return r > 0
    remedy = (
        "Add --reversed raw if they hold what the raters answered, or --reversed recoded if they were reversed already."
    )
    if marked:
        raise InputError(f"The columns {some(marked)} are marked as reversed. {remedy}")
    if sure and r > 0:
        raise InputError(
            f"The items that the key reverses go with the others (r {r:.2f}), where they should go against them. "
            f"Check that this is the right key. {remedy}"
        )
    return False
