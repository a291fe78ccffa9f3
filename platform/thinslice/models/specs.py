"""All that it takes to build each network. Reading these needs no torch."""

from typing import Annotated, Literal

from pydantic import Field

from thinslice.config.schema import validated
from thinslice.models.sources import Source


@validated
class InputSpec:
    modality: str
    width: int = 0  # of a frozen encoder's steps
    summary: int = 0  # the length of a frozen encoder's summary
    layers: int = 0  # transformer blocks on top
    encoder: Source | None = None  # a hub encoder that is fine-tuned


@validated
class BlockSpec:
    width: int
    heads: int
    dropout: float


@validated
class GramSpec:
    kind: Literal["gram"] = "gram"
    notation: str
    dense: int
    dropout: float
    standardise: bool
    outputs: int


@validated
class JointSpec:
    kind: Literal["joint"] = "joint"
    inputs: dict[str, InputSpec]
    block: BlockSpec
    fusion_layers: int
    heads: tuple[str, ...]  # the head of each trait
    residual: bool = False  # it corrects a baseline, so its heads start at zero


@validated
class PretrainingSpec:
    kind: Literal["pretraining"] = "pretraining"
    input: InputSpec
    block: BlockSpec
    classes: int = 0  # of stills


NetworkSpec = Annotated[GramSpec | JointSpec | PretrainingSpec, Field(discriminator="kind")]
