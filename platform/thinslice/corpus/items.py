"""Match a table's headers to a questionnaire's items, and read the answers under them."""

import math
import re
from collections import defaultdict

from thinslice.config.questionnaire import Questionnaire
from thinslice.corpus.tables import number, plain
from thinslice.errors import InputError
from thinslice.progress import some

# A prefix, the item's number and perhaps its wording. The prefix may hold a number itself, as in Q3_12 or BFI10_4.
HEADER = re.compile(r"(\D*?(?:\d+_(?:[^\W\d_]+_?)?(?=\d+(?:_|$)))?)_?0*(\d+)r?(?:_.*)?")
FIVE_POINTS = {
    1: ("strongly disagree", "disagree strongly", "very inaccurate"),
    2: ("disagree", "disagree a little", "somewhat disagree", "moderately inaccurate"),
    3: ("neutral", "neither agree nor disagree", "neither disagree nor agree", "neutral (neither agree nor disagree)",
        "neither accurate nor inaccurate", "neither inaccurate nor accurate"),
    4: ("agree", "agree a little", "somewhat agree", "moderately accurate"),
    5: ("strongly agree", "agree strongly", "very accurate"),
}  # fmt: skip
WORDS = {plain(word): value for value, words in FIVE_POINTS.items() for word in words}


def numbered(columns: list[str]) -> dict[str, dict[str, str]]:
    """The columns that hold a number, by their prefix and then by that number."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for column in columns:
        if match := HEADER.fullmatch(column):
            groups[match[1].strip("_")].setdefault(match[2], column)
    return groups


def match_items(key: Questionnaire, name: str, prefix: str | None, columns: list[str]) -> dict[str, str]:
    """The column of each item. `prefix` says which of several questionnaires' columns are this one's."""
    items = [item for trait in key.traits for item, _ in key.items(trait)]
    found = {item: plain(item) for item in items if not item.isdigit()}
    if absent := [item for item, column in found.items() if column not in columns]:
        raise InputError(f"There is no column for these items of {name}: {some(absent)}.")
    numbers = {item for item in items if item.isdigit()}
    if not numbers:
        return found
    groups = numbered(columns)
    if key.letters and prefix is None:
        lettered = {
            item: groups.get(plain(letter), {}).get(str(place))
            for trait, letter in key.letters.items()
            for place, (item, _) in enumerate(key.items(trait), 1)
        }
        if all(lettered.values()):
            return found | {item: str(column) for item, column in lettered.items()}
    if prefix is not None:
        groups = {own: members for own, members in groups.items() if own == plain(prefix)}
    whole = [own for own, members in groups.items() if numbers <= set(members)]
    # A longer questionnaire holds these numbers too, so more columns than items will do only if the user says so.
    exact = [own for own in whole if prefix is not None or len(groups[own]) <= max(map(int, numbers))]
    if len(exact) == 1:
        return found | {item: groups[exact[0]][item] for item in numbers}
    if whole:
        shown = some([f"{own}1 to {own}{len(groups[own])}" for own in whole])
        raise InputError(
            f"It is not clear that {name}'s {len(numbers)} items are among {shown}. Name their prefix: "
            f"--questionnaire {name}:{whole[0]}"
        )
    nearest = max(groups.values(), key=lambda members: len(numbers & set(members)), default={})
    missing = sorted(numbers - set(nearest), key=int)
    raise InputError(
        f"There is no column for these items of {name}: {some(missing, 10)}. A header holds its item's number, "
        "as in Q7 or item_07."
    )


def read_answer(cell: str, key: Questionnaire) -> float:
    """The answer on the key's scale, NaN for none, or a ValueError. A 0 below the scale is left to the caller."""
    words = {
        **(WORDS if (key.low, key.high) == (1, 5) else {}),
        **{plain(word): value for word, value in key.words.items()},
    }
    if plain(cell) in words:
        return words[plain(cell)]
    both = re.fullmatch(r"(-?\d+)\s*[-=:.(]?\s*[^\W\d].*|[^\W\d].*\((-?\d+)\)", cell)  # "4 - Agree", "Agree (4)"
    try:
        value = number((both[1] or both[2]) if both else cell, key.high)
    except ValueError:
        raise ValueError(f"'{cell}' is neither a number nor a word of the scale") from None
    if not (math.isnan(value) or key.low <= value <= key.high or (value == 0 and key.low == 1)):
        raise ValueError(f"{cell} is off the scale of {key.low} to {key.high}; leave a missing answer empty")
    return value
