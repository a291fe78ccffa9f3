"""Match a table's headers to a questionnaire's items."""

import re
from collections import defaultdict
from collections.abc import Sequence

from thinslice.config.questionnaire import Questionnaire
from thinslice.config.reading import nearest
from thinslice.corpus.cell_text import plain
from thinslice.corpus.tables import Sheet
from thinslice.errors import InputError
from thinslice.progress import some

# A prefix, the item's number and perhaps its wording. The prefix may hold a number itself, as in Q3_12 or BFI10_4.
HEADER = re.compile(r"(\D*?(?:\d+_(?:[^\W\d_]+_?)?(?=\d+r?(?:_|$)))?)_?0*(\d+)(?:r|rev|rec|_.*)?")
SUBQUESTION = re.compile(r"(.*_sq)0*(\d+)(?:_.*)?")  # LimeSurvey's, as in G01Q02[SQ001]
REVERSED_MARK = re.compile(r".*\d_?(r|rev|reversed?|rec|recoded?|inv|inverted)")


def numbered(columns: list[str]) -> dict[str, dict[str, str]]:
    """The columns that hold a number, by their prefix and then by that number. A raw item goes before its recoding."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for column in sorted(columns, key=is_marked_reversed):
        if match := SUBQUESTION.fullmatch(column) or HEADER.fullmatch(column):
            groups[match[1].strip("_")].setdefault(match[2], column)
    return groups


def is_marked_reversed(column: str) -> bool:
    return bool(REVERSED_MARK.fullmatch(column))


def listed_items(sheet: Sheet, names: Sequence[str]) -> list[str]:
    """The columns that a user lists. A range runs by the items' numbers or, if they have none, from left to right."""
    columns, listed = list(sheet.titles), []
    rest = list(names)
    while rest:
        size = next((n for n in range(1, len(rest) + 1) if _ends(sheet, ",".join(rest[:n]))), 0)  # a title's commas
        if not (ends := size and _ends(sheet, ",".join(rest[:size]))):
            raise InputError(f"--items: there is no column '{rest[0]}'. {nearest(rest[0], sheet.titles.values())}")
        (first, last), rest = ends, rest[size:]
        groups = ([own[n] for n in sorted(own, key=int)] for own in numbered(columns).values())
        line = next((group for group in groups if first in group and last in group), columns)
        if line.index(first) > line.index(last):
            raise InputError(
                f"--items: the range from '{sheet.titles[first]}' runs backwards. List its columns instead."
            )
        listed += line[line.index(first) : line.index(last) + 1]
    if twice := [column for column in listed if listed.count(column) > 1]:
        raise InputError(f"--items names '{sheet.titles[twice[0]]}' twice.")
    return listed


def _ends(sheet: Sheet, name: str) -> tuple[str, str] | None:
    """The first and the last column of a range, or one column twice."""
    cuts = [(name[: found.start()], name[found.end() :]) for found in re.finditer("[-:]", name)]
    pairs = ((sheet.find(first), sheet.find(last)) for first, last in [(name, name), *cuts])
    return next(((first, last) for first, last in pairs if first and last), None)


def in_order(key: Questionnaire) -> list[str]:
    """Its items by their numbers, or as it lists them."""
    items = list(dict.fromkeys(item for trait in key.traits for item, _ in key.items(trait)))
    return sorted(items, key=int) if all(map(str.isdigit, items)) else items


def match_items(key: Questionnaire, name: str, choice: str | None, columns: list[str]) -> dict[str, str]:
    """The column of each item.

    Args:
        key: The questionnaire.
        name: Its name, for messages.
        choice: Which columns are this questionnaire's: their prefix, or the first and the last, as in Q2-Q11.
        columns: The table's plain column names.
    """
    items = [item for trait in key.traits for item, _ in key.items(trait)]
    found = {item: plain(item) for item in items if not item.isdigit()}
    if absent := [item for item, column in found.items() if column not in columns]:
        raise InputError(f"There is no column for these items of {name}: {some(absent)}. Name them with --items.")
    numbers = {item for item in items if item.isdigit()}
    if not numbers:
        return found
    groups = numbered(columns)
    if key.letters and choice is None:
        lettered = {
            item: groups.get(plain(letter), {}).get(str(place))
            for trait, letter in key.letters.items()
            for place, (item, _) in enumerate(key.items(trait), 1)
        }
        if all(lettered.values()):
            return found | {item: str(column) for item, column in lettered.items()}
    if choice is not None:
        groups = _chosen(groups, choice, name, max(map(int, numbers)))
    members = _group_of(groups, name, numbers, by_choice=choice is not None)
    return found | {item: members[item] for item in numbers}


def _chosen(groups: dict[str, dict[str, str]], choice: str, name: str, last: int) -> dict[str, dict[str, str]]:
    """The group with this prefix, or the columns of this range, numbered from 1."""
    ends = [HEADER.fullmatch(plain(end)) for end in choice.split("-")]
    if plain(choice) in groups or len(ends) != 2 or not (ends[0] and ends[1]):
        return {prefix: members for prefix, members in groups.items() if prefix == plain(choice)}
    prefix, first = ends[0][1].strip("_"), int(ends[0][2])
    if (size := int(ends[1][2]) - first + 1) != last:
        raise InputError(f"{choice} is {size} columns, but {name} has {last} items.")
    shifted = {str(int(number) - first + 1): column for number, column in groups.get(prefix, {}).items()}
    return {prefix: {number: column for number, column in shifted.items() if 1 <= int(number) <= last}}


def _group_of(groups: dict[str, dict[str, str]], name: str, numbers: set[str], by_choice: bool) -> dict[str, str]:
    last = max(map(int, numbers))
    whole = [prefix for prefix, members in groups.items() if numbers <= set(members)]
    # A longer questionnaire holds these numbers too, and so does this one after a question on consent. Only a key
    # that picks some of the numbers may be given more columns than it has items.
    exact = [prefix for prefix in whole if len(groups[prefix]) <= last or (by_choice and len(numbers) < last)]
    if len(exact) == 1:
        return groups[exact[0]]
    spans = {
        prefix: " to ".join(members[end(members, key=int)] for end in (min, max)) for prefix, members in groups.items()
    }
    if exact:
        raise InputError(
            f"{name}'s {last} items may be {' or '.join(spans[prefix] for prefix in exact)}. Name their prefix: "
            f"--questionnaire {name}:PREFIX"
        )
    if whole:
        shown = some([f"{spans[prefix]} are {len(groups[prefix])}" for prefix in whole])
        raise InputError(
            f"{name} has {last} items, but the columns {shown}. If they are another questionnaire's, give its key. "
            f"If some are no items, name the first and the last item: --questionnaire {name}:FIRST-LAST"
        )
    nearest = max(groups.values(), key=lambda members: len(numbers & set(members)), default={})
    missing = sorted(numbers - set(nearest), key=int)
    raise InputError(
        f"There is no column for these items of {name}: {some(missing, 10)}. A header holds its item's number, as in "
        f"Q7 or item_07. If they count from another number, name them: --questionnaire {name}:FIRST-LAST. "
        "If they have no numbers, list their columns in order: --items A,B,C or --items FIRST-LAST"
    )
