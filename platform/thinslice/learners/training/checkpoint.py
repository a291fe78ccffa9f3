"""The state of a fit after an epoch, in one safetensors file that any number of workers can resume from."""

import json
import time
from dataclasses import dataclass, field

import safetensors.torch
import torch

from thinslice.learners.learner import Progress, Weights
from thinslice.models.network import Network
from thinslice.store.home import check_format
from thinslice.store.tensors import METADATA, read_tensors, write_tensors

FORMAT = 1
SHARE = 0.02  # of the time that saving may take
LONGEST_GAP, EPOCHS = 60.0, 5  # it saves anyway after so many seconds, and every so many epochs


@dataclass
class LoopState(Progress):
    best: Weights = field(default_factory=dict)
    steps: int = 0
    average: Weights = field(default_factory=dict)  # over the epochs so far, if the recipe asks for it


def copy_weights(network: Network) -> Weights:
    return {
        name: value.detach().clone(memory_format=torch.contiguous_format)
        for name, value in network.state_dict().items()
    }


def save_checkpoint(place: str, network: Network, optimizer: torch.optim.Optimizer, state: LoopState) -> None:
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


@dataclass
class Saver:
    """Saves after the first epoch and the last, and between them as often as costs little."""

    place: str
    network: Network
    optimizer: torch.optim.Optimizer
    due: float = 0.0

    def save(self, state: LoopState, is_last: bool) -> None:
        if (started := time.monotonic()) >= self.due or is_last or state.epoch % EPOCHS == 0:
            save_checkpoint(self.place, self.network, self.optimizer, state)
            self.due = started + min(LONGEST_GAP, (time.monotonic() - started) / SHARE)


def load_checkpoint(place: str, network: Network, optimizer: torch.optim.Optimizer) -> LoopState:
    tensors = safetensors.torch.load(read_tensors(place))
    about = json.loads(tensors["about"].numpy().tobytes())
    check_format(about["format"], FORMAT, place)

    def under(prefix: str) -> Weights:  # format 1 kept the ridge among the network's weights
        names = (name for name in tensors if name.startswith(prefix) and "/ridge." not in name)
        return {name.removeprefix(prefix): tensors[name] for name in names}

    network.load_state_dict(under("now/"))
    moments: dict[int, Weights] = {}
    for name, value in under("optimizer/").items():
        index, _, kind = name.partition("/")
        moments.setdefault(int(index), {})[kind] = value
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    best = under("best/") or under("average/") or under("now/")
    return LoopState(about["history"], best=best, steps=about["steps"], average=under("average/"))
