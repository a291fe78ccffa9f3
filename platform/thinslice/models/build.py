"""A blueprint to its network."""

from thinslice.models.blueprint import Blueprint
from thinslice.models.gram import GramNetwork
from thinslice.models.joint import JointNetwork
from thinslice.models.network import Network
from thinslice.models.pretraining import TASKS


def build_network(blueprint: Blueprint) -> Network:
    if blueprint.pretraining:
        return TASKS[blueprint.recipe.modalities[0]](blueprint)
    return GramNetwork(blueprint) if blueprint.recipe.model == "gram" else JointNetwork(blueprint)
