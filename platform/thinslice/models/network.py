"""What the training loop needs of a network."""

from torch import Tensor, nn

from thinslice.models.batch import Batch


class Network(nn.Module):
    """`network(batch)` gives one row of outputs for each clip."""

    takes_padded = False  # it reads `Padded` streams, and asks the host for nothing while it runs
    has_optional_inputs = False  # a batch may leave some of its parameters unused
    validates_untrained = False  # its starting weights count as epoch 0

    def pretrained(self) -> list[nn.Module]:
        """The parts that start from a hub model's weights."""
        return []

    def prepare(self, sample: Batch, labels: Tensor) -> None:
        """Take starting values from a sample of the training clips, and from all of their labels."""

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Each clip's loss, (B,)."""
        raise NotImplementedError

    def tokenize(self, name: str, text: str) -> list[int]:
        raise NotImplementedError
