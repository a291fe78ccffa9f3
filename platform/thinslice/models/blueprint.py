"""All that it takes to build a network."""

from dataclasses import dataclass, field

from thinslice.config.recipe import Recipe
from thinslice.models.sources import Source


@dataclass(frozen=True)
class Blueprint:
    recipe: Recipe
    heads: tuple[str, ...]  # the head of each trait; for pretraining on stills, their classes
    sources: dict[str, Source] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # of each frozen encoder's steps
    summaries: dict[str, int] = field(default_factory=dict)  # of each frozen encoder's summary
    pretraining: bool = False  # of the recipe's one modality
