"""Which column is which: as the user says, else by its own name, else as a known tool or a synonym has it."""

from collections.abc import Collection

from thinslice.config.reading import nearest
from thinslice.corpus.cell_text import plain
from thinslice.corpus.cells import RESERVED
from thinslice.corpus.clips import is_usual_trait
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.tables import Sheet
from thinslice.corpus.times import to_seconds
from thinslice.errors import InputError

PAIR_ROLES = ("first", "second", "choice", "trait")
ROLES = (*RESERVED, *PAIR_ROLES, "duration")
JUDGES = ("coder", "coder_id", "judge", "judge_id", "annotator", "observer")
SYNONYMS = {
    "file": ("filename", "file_name"),
    "rater": ("rater_id", "raterid", "rater_name", "workerid", *JUDGES),
}
OPPOSITES = {"neuroticism": ("non_neuroticism", "nonneuroticism", "emotional_stability", "emotionalstability")}


def has_role(row: list[str], role: str) -> bool:
    """Whether a header has a column for this `role`, under its name or a synonym."""
    return not {role, *SYNONYMS.get(role, ())}.isdisjoint(map(plain, row))


def assign_roles(sheet: Sheet, codebook: Codebook, defaults: dict[str, str]) -> None:
    """Rename the columns of a `sheet` to their roles. `defaults` has those of the tool that exported it."""
    said, own_traits = _said(sheet, codebook), set(map(plain, codebook.traits))
    taken = {*filter(None, said.values()), *own_traits}
    roles = {role: column for role, column in said.items() if column}
    for role, columns in [*SYNONYMS.items(), *((role, [own]) for role, own in defaults.items()), *OPPOSITES.items()]:
        found = [column for column in sheet.titles if column in columns and column not in taken]
        if found and role not in {*sheet.titles, *said, *roles}:
            roles[role] = found[0]
            sheet.turned |= {role} & OPPOSITES.keys()
    sheet.turned |= {role for role, title in codebook.columns.items() if title[:1] == "-" and role not in ROLES}
    if renamed := [role for role, column in roles.items() if role != column or role in sheet.turned]:
        pairs = (
            f"'{sheet.titles[roles[role]]}' as {role}{', turned round' * (role in sheet.turned)}" for role in renamed
        )
        sheet.reading.append(f"Took {'; '.join(pairs)}.")
    if roles or said:
        _move(sheet, roles, said)
    to_seconds(sheet, roles, codebook.time_unit)


def _said(sheet: Sheet, codebook: Codebook) -> dict[str, str]:
    """The column of each role that the user named; nothing where they said that there is none."""
    said, known = {}, (*ROLES, *map(plain, codebook.traits))
    for role, title in codebook.columns.items():
        if role not in known and not is_usual_trait(role):
            raise InputError(f"--columns: '{role}' is no role, and not among --traits. {nearest(role, known)}")
        if (column := sheet.find(title) if title else "") is not None:
            said[role] = column
        elif codebook.people is None or role not in ("person", "split", "language"):  # those may be its columns
            raise InputError(
                f"{sheet.name} has no column '{title}' for `{role}`. {nearest(title, sheet.titles.values())}"
            )
    return said


def _move(sheet: Sheet, roles: dict[str, str], said: Collection[str]) -> None:
    """One column may serve several roles. One that only has the name of a role gets the suffix `_input`."""
    sources: dict[str, str] = {}
    for column in sheet.titles:
        own = [role for role, source in roles.items() if source == column]
        if column == "file" and own and column not in said and "first" not in own:
            own.append(column)
        sources |= dict.fromkeys(own or [f"{column}_input" if column in said else column], column)

    def title(name: str, column: str) -> str:
        if name not in roles:
            return sheet.titles[column] + "_input" * (name != column)
        return sheet.titles[column] if name in ROLES else name

    sheet.titles = {name: title(name, column) for name, column in sources.items()}
    sheet.rows = [(n, {name: row.get(column, "") for name, column in sources.items()}) for n, row in sheet.rows]
    sheet.first_codes = {name: sheet.first_codes[own] for name, own in sources.items() if own in sheet.first_codes}
