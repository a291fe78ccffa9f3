"""A spec to its network."""

from thinslice.models.gram import GramNetwork
from thinslice.models.joint import JointNetwork
from thinslice.models.network import Network
from thinslice.models.pretraining import TASKS
from thinslice.models.specs import GramSpec, JointSpec, NetworkSpec


def build_network(spec: NetworkSpec) -> Network:
    if isinstance(spec, GramSpec):
        return GramNetwork(spec)
    return JointNetwork(spec) if isinstance(spec, JointSpec) else TASKS[spec.input.modality](spec)
