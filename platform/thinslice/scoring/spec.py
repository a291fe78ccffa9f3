"""The model spec: a recipe resolved against a corpus. It is all that a bundle needs to score a file."""

from collections.abc import Iterable
from typing import Annotated

from thinslice.config.schema import one_of, validated
from thinslice.corpus.clips import Trait
from thinslice.features.catalog import EXTRACTORS
from thinslice.features.extractor import Extractor, FaceDetector, detector_of
from thinslice.learners.catalog import LEARNERS
from thinslice.learners.learner import Learner
from thinslice.models.sources import Source


@validated
class ModelSpec:
    extractors: dict[str, Annotated[Extractor, one_of(EXTRACTORS)]]  # by the name of the learner's input
    learner: Annotated[Learner, one_of(LEARNERS)]
    traits: tuple[Trait, ...]  # none for an encoder, which scores nothing
    sources: dict[str, Source]  # every hub model, by its input or as `speech` or `voices`

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(extractor.modality for extractor in self.extractors.values()))

    @property
    def detector(self) -> FaceDetector:
        return detector_of(self.extractors.values())

    @property
    def finds_person(self) -> bool:
        return any(extractor.person for extractor in self.extractors.values())

    @property
    def is_frozen(self) -> bool:
        """Whether every input is a frozen encoder's, and the learner starts from ridge regression on them."""
        return self.learner.linear is not None and self.learner.linear.summaries.keys() == self.extractors.keys()

    def inputs_of(self, modalities: Iterable[str]) -> list[str]:
        return [name for name, extractor in self.extractors.items() if extractor.modality in modalities]
