"""A network, trained by the one loop."""

import dataclasses
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from thinslice.config.recipe import Recipe
from thinslice.config.schema import validated
from thinslice.features.extractor import Example
from thinslice.learners.learner import Learner, Progress, Shapes, State, Task, Weights
from thinslice.models.specs import BlockSpec, GramSpec, JointSpec, NetworkSpec, PretrainingSpec

if TYPE_CHECKING:
    from thinslice.models.network import Network

SHORTEST_PASSAGE = 20.0  # seconds
SAMPLE = 256  # clips from which a network takes the scale of its inputs


@validated
class Neural(Learner):
    kind: Literal["neural"] = "neural"
    network: NetworkSpec
    passage_seconds: float

    @classmethod
    def of(cls, recipe: Recipe, shapes: Shapes, residual: bool = False) -> Self:
        own, network = recipe.architecture, _joint(recipe, shapes, residual)
        gram = GramSpec(
            notation=own.network,
            dense=own.dense,
            dropout=own.dropout,
            standardise=own.standardise,
            outputs=len(shapes.heads),
        )
        return cls(network=gram if own.model == "gram" else network, passage_seconds=_passage_seconds(recipe, shapes))

    @classmethod
    def for_pretraining(cls, recipe: Recipe, shapes: Shapes, classes: int) -> Self:
        """Trains the encoder of the recipe's one input on its own task. Stills have so many `classes`."""
        (own,) = shapes.inputs.values()
        network = PretrainingSpec(input=own, block=_joint(recipe, shapes, False).block, classes=classes)
        return cls(network=network, passage_seconds=_passage_seconds(recipe, shapes))

    def fit(self, task: Task) -> tuple[State, Progress]:
        from thinslice.learners.training.loop import fit

        network, training = self.start(task), dataclasses.replace(task.training, passage_seconds=self.passage_seconds)
        return {"network": network}, fit(network, dataclasses.replace(task, training=training))

    def start(self, task: Task) -> "Network":
        """The network with its starting weights: seeded, scaled to the inputs, and pretrained where the task says."""
        import safetensors.torch
        import torch

        from thinslice.learners.training.batches import collate, passages
        from thinslice.models.build import build_network
        from thinslice.models.hardware import best_device

        torch.manual_seed(task.training.seed)
        network = build_network(self.network)
        sample = [passages(task.examples[position], 30)[0] for position in task.train[:: 1 + len(task.train) // SAMPLE]]
        numeric = [  # words have no scale, and two faces of each clip will do
            {name: dataclasses.replace(row, images=row.images[:2]) for name, row in example.items() if not row.text}
            for example in sample
        ]
        with torch.no_grad():
            network.prepare(collate(numeric, network), torch.from_numpy(task.labels[task.train]).float())
        for name, content in task.starts.items():
            weights = safetensors.torch.load(content).items()
            own = {key.removeprefix("encoder."): value for key, value in weights if key.startswith("encoder.")}
            network.get_submodule(f"encoders.{name}").load_state_dict(own)
        return network.to(best_device())

    def predict(self, state: State, examples: Iterable[Example]) -> np.ndarray:
        from thinslice.learners.training.inference import run_network

        return run_network(state["network"], examples, self.passage_seconds, baseline=state.get("baseline"))

    def save(self, state: State) -> Weights:
        return state["network"].state_dict()

    def load(self, weights: Weights) -> State:
        from thinslice.models.build import build_network
        from thinslice.models.hardware import best_device

        network = build_network(self.network)
        network.load_state_dict(weights)
        return {"network": network.to(best_device())}

    @property
    def description(self) -> str:
        own = self.network
        return f"The speaking-style network {own.notation}" if isinstance(own, GramSpec) else "The joint transformer"

    def encoder_settings(self, name: str) -> dict[str, Any] | None:
        own = self.network
        if not isinstance(own, PretrainingSpec) or own.input.modality != name:
            return None
        encoder = {
            f"{name}.layers": own.input.layers,
            f"{name}.encoder": own.input.encoder.name if own.input.encoder else "",
        }
        return {"width": own.block.width, "attention_heads": own.block.heads} | encoder


def _joint(recipe: Recipe, shapes: Shapes, residual: bool) -> JointSpec:
    own = recipe.architecture
    block = BlockSpec(width=own.width, heads=own.attention_heads, dropout=own.dropout)
    return JointSpec(
        inputs=shapes.inputs, block=block, fusion_layers=own.fusion_layers, heads=shapes.heads, residual=residual
    )


def _passage_seconds(recipe: Recipe, shapes: Shapes) -> float:
    """About the longest training clip, so that longer recordings are scored in passages like those it has seen."""
    longest = math.ceil(1.1 * shapes.longest) if shapes.longest else math.inf
    return min(recipe.training.passage_seconds, max(SHORTEST_PASSAGE, longest))
