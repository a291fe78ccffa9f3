"""The label columns, and the values from 0 to 1 of their cells: numbers, yes or no, or words in the user's order."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from thinslice.config.reading import nearest
from thinslice.corpus.cell_text import Labelled, parts, plain, with_code
from thinslice.corpus.cells import RESERVED
from thinslice.corpus.clips import SPELLINGS, Trait, is_usual_trait
from thinslice.corpus.codebook import Codebook, comparable
from thinslice.corpus.scales import direction, has_code_and_word, off_scale_remedy, position, unknown_direction
from thinslice.corpus.tables import MISSING, Sheet, all_titles, number
from thinslice.errors import InputError
from thinslice.progress import some

OUTPUT_COLUMNS = ("problem", "note", "clip", "leak")
FEWEST_BINARY = 20  # cells of only 0 and 1 that are taken for no and yes, though the scale starts at 0
NO_AND_YES = [("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t"), ("nein", "ja"), ("non", "oui"), ("no", "sí")]


class NoLabels(InputError):
    pass


@dataclass
class Labels:
    """One column's. Cells are as `with_code` gives them."""

    trait: Trait
    values: dict[str, float] = field(default_factory=dict)  # by cell; one that is absent is missing, or faulty
    faults: dict[str, str] = field(default_factory=dict)  # why a cell cannot be read
    refusal: str = ""  # why none can


def label_columns(sheets: list[Sheet], codebook: Codebook, known: Sequence[str] = ()) -> list[str]:
    """The usual traits, those that the user names, and the `known` ones that the `sheets` have."""
    titles, named = all_titles(sheets), set(known)
    for name in codebook.traits:
        column = plain(name) if plain(name) in titles else Sheet("", titles, []).find(name)
        if column is None or column in RESERVED:
            raise InputError(f"The table has no label column '{name}'. {nearest(name, set(titles) - set(RESERVED))}")
        named.add(column)
    return [own for own in titles if own in named or is_usual_trait(own) or any(own in one.computed for one in sheets)]


def read_labels(sheets: list[Sheet], codebook: Codebook, known: Sequence[str]) -> dict[str, Labels]:
    titles = all_titles(sheets)
    if not (columns := label_columns(sheets, codebook, known)):
        raise NoLabels(
            f"None of the columns ({some(list(titles.values()), 12)}) is a Big Five trait, `hexaco_*` or `interview`. "
            "Name your own label columns with --traits a,b or --columns extraversion=TITLE, or the questionnaire "
            "that they answer with --questionnaire."
        )
    if taken := [titles[column] for column in columns if titles[column] in OUTPUT_COLUMNS]:
        raise InputError(f"A trait cannot be called '{taken[0]}', as a column of thinslice's own tables is. Rename it.")
    return {own: _read(own, [sheet for sheet in sheets if own in sheet.titles], codebook) for own in columns}


def _read(column: str, sheets: list[Sheet], codebook: Codebook) -> Labels:
    given = [cell for sheet in sheets for cell in sheet.cells(column) if cell]
    cells = Counter(filter(None, (codebook.answer(with_code(cell)) for cell in given)))
    trait, first = Trait(SPELLINGS.get(column, column), sheets[0].titles[column]), sheets[0]
    if column in first.computed:
        return Labels(trait, {cell: float(cell) for cell in given})
    if len({column in sheet.turned for sheet in sheets}) > 1:
        titles = " and ".join(dict.fromkeys(f"'{sheet.titles[column]}'" for sheet in sheets))
        return Labels(trait, refusal=f"{titles} run in opposite directions. Give every table the same one.")
    labels = _by_words(trait, cells, codebook) or _by_numbers(trait, cells, codebook, first.first_codes.get(column))
    # Value labels without a scale may be classes, whose codes are no amounts.
    may_be_classes = labels.faults and not codebook.scale and all(isinstance(cell, Labelled) for cell in given)
    if may_be_classes or (cells and not labels.values and not any(map(_is_number, cells))):
        labels = Labels(trait, refusal=_words_refusal(trait, cells))
    if column in first.turned:
        labels.values = {cell: 1 - value for cell, value in labels.values.items()}
    return labels


def _is_number(cell: str) -> bool:
    return cell.casefold() in MISSING or any(map(str.isdigit, cell))


def _words_refusal(trait: Trait, cells: Counter[str]) -> str:
    return (
        f"'{trait.column}' holds words: {some(sorted({parts(cell)[1] for cell in cells}), 8)}. If they have an order, "
        "give it: --order LOWEST,...,HIGHEST. Classes without an order cannot be learnt; make a yes/no column of each."
    )


def _by_words(trait: Trait, cells: Counter[str], codebook: Codebook) -> Labels | None:
    """By the first of the user's orders, or else the words for no and yes, that has most of the cells."""
    for order in (*codebook.order, *NO_AND_YES):
        ranks = {comparable(word): rank for rank, word in enumerate(order)}
        found = {cell: ranks[key] for cell in cells for key in map(comparable, (*parts(cell), cell)) if key in ranks}
        rest = [cell for cell in cells if cell not in found and cell.casefold() not in MISSING]
        is_numbered = not all(map(str.isalpha, map(comparable, found)))
        are_ends = bool(rest) and is_numbered and all(map(_is_number, rest))  # of a scale of numbers
        if sum(cells[cell] for cell in found) > sum(cells[cell] for cell in rest) and not are_ends:
            remedy = "add it to --order, or to --missing if it means no answer"
            return Labels(
                replace(trait, binary=True) if len(order) == 2 else replace(trait, low=1.0, high=float(len(order))),
                {cell: rank / (len(order) - 1) for cell, rank in found.items()},
                {cell: f"'{cell}' is none of {', '.join(order)}; {remedy}" for cell in rest},
            )
    return None


def _by_numbers(trait: Trait, cells: Counter[str], codebook: Codebook, first_code: int | None) -> Labels:
    (low, high), numbers, faults = codebook.scale or (0.0, 1.0), {}, {}
    for cell in cells:
        try:
            text = parts(cell)[0] if " - " in cell else cell
            numbers[cell] = number(text, high) if first_code is None else position(text, first_code) + low
        except ValueError as error:
            faults[cell] = f"{error}{'' if _is_number(cell) else '; if it means no answer, name it with --missing'}"
    numbers = {cell: value for cell, value in numbers.items() if not math.isnan(value)}
    if first_code is not None and len(numbers) == 2 and not codebook.scale:
        codes = " and ".join(sorted(numbers))
        remedy = "Say which is no and which is yes: --order NO,YES"
        return Labels(trait, refusal=f"'{trait.column}' holds {codes}, the positions of two choices. {remedy}")
    if (
        set(numbers.values()) == {0, 1}
        and (low > 0 or high == 1 or cells.total() >= FEWEST_BINARY)
        and first_code is None
    ):
        return Labels(replace(trait, binary=True), numbers, faults)
    outside = {cell: value for cell, value in numbers.items() if not low <= value <= high}
    remedy = off_scale_remedy(outside, len(numbers))
    faults |= {cell: f"{cell} is off the scale of {low:g} to {high:g}; {remedy}" for cell in outside}
    values = {cell: (value - low) / (high - low) for cell, value in numbers.items() if cell not in outside}
    sign = direction(values, (low + high) / 2, codebook.order) if any(map(has_code_and_word, values)) else 1
    if not sign and not faults:
        return Labels(trait, refusal=f"'{trait.column}' has codes and words, but {unknown_direction(values)}")
    values = {cell: value if sign >= 0 else 1 - value for cell, value in values.items()}
    return Labels(replace(trait, low=low, high=high), values, faults)
