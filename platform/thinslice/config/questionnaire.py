"""A questionnaire's key: which items make which trait. It never holds the items' wording."""

from dataclasses import field

from pydantic import StrictInt

from thinslice import files
from thinslice.config.reading import SHIPPED, read_config
from thinslice.config.schema import Several, build, validated
from thinslice.errors import InputError


@validated
class Questionnaire:
    traits: dict[str, Several[StrictInt | str]]  # an item is its number or its header; a minus in front reverses it
    low: float = 1
    high: float = 5
    words: dict[str, float] = field(default_factory=dict)  # beyond the usual five-point scales' own
    letters: dict[str, str] = field(default_factory=dict)  # for headers that count within each trait, such as E1

    def __post_init__(self) -> None:
        if self.low >= self.high or not self.traits or not all(self.traits.values()):
            raise InputError("A questionnaire needs `traits`, each with items, and a `low` below its `high`.")

    def items(self, trait: str) -> list[tuple[str, bool]]:
        """Each item's name, and whether it is reversed."""
        return [(str(item).lstrip("+-"), str(item).startswith("-")) for item in self.traits[trait]]


def load_questionnaire(name: str) -> Questionnaire:
    short = name.lower().replace("-", "").replace("_", "")
    shipped = sorted(path.stem for path in (SHIPPED / "questionnaires").glob("*.yaml"))
    if short not in shipped and not files.is_file(files.absolute(name)):
        # The nearest name is another questionnaire, whose key would give wrong labels.
        raise InputError(
            f"'{name}' is neither a file nor a shipped questionnaire ({', '.join(shipped)}). "
            "Any other needs a key of its own, in a YAML file."
        )
    return build(Questionnaire, read_config(short if short in shipped else name, "questionnaire", "questionnaires"))
