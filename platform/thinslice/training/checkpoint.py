"""The state of a fit after an epoch, in one safetensors file that any number of workers can resume from."""

import json
from dataclasses import dataclass, field

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from thinslice.models.network import Network
from thinslice.store.home import check_format
from thinslice.store.tensors import METADATA, read_tensors, write_tensors

FORMAT = 1

Weights = dict[str, Tensor]


@dataclass
class State:
    history: list[dict[str, float]] = field(default_factory=list)  # one entry for each epoch
    best: Weights = field(default_factory=dict)
    steps: int = 0
    average: Weights = field(default_factory=dict)  # over the epochs so far, if the recipe asks for it
    outputs: np.ndarray | None = None  # for the validation clips, in the latest epoch

    @property
    def epoch(self) -> int:
        return int(self.history[-1]["epoch"]) if self.history else 0

    @property
    def chosen(self) -> dict[str, float]:
        """The epoch with the least validation loss, or the last one where there is no validation."""
        if "validation_loss" not in self.history[-1]:
            return self.history[-1]
        return self.history[int(np.argmin([entry["validation_loss"] for entry in self.history]))]


def copy_weights(network: Network) -> Weights:
    return {
        name: value.detach().clone(memory_format=torch.contiguous_format)
        for name, value in network.state_dict().items()
    }


def save_checkpoint(place: str, network: Network, optimizer: torch.optim.Optimizer, state: State) -> None:
    tensors = {f"now/{name}": value for name, value in network.state_dict().items()}
    tensors |= {f"average/{name}": value for name, value in state.average.items()}
    if state.chosen is not state.history[-1]:
        tensors |= {f"best/{name}": value for name, value in state.best.items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
    about = json.dumps({"format": FORMAT, "history": state.history, "steps": state.steps})
    tensors["about"] = torch.frombuffer(bytearray(about.encode()), dtype=torch.uint8)
    write_tensors(
        place, safetensors.torch.save({name: value.contiguous() for name, value in tensors.items()}, METADATA)
    )


def load_checkpoint(place: str, network: Network, optimizer: torch.optim.Optimizer) -> State:
    tensors = safetensors.torch.load(read_tensors(place))
    about = json.loads(tensors["about"].numpy().tobytes())
    check_format(about["format"], FORMAT, place)

    def under(prefix: str) -> Weights:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    network.load_state_dict(under("now/"))
    moments: dict[int, Weights] = {}
    for name, value in under("optimizer/").items():
        index, _, kind = name.partition("/")
        moments.setdefault(int(index), {})[kind] = value
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    return State(
        about["history"], under("best/") or under("average/") or under("now/"), about["steps"], under("average/")
    )
