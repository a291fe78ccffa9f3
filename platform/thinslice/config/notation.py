"""The speaking-style paper's notation for its networks, such as `C(128)+G+B+2D`."""

import re
from typing import NamedTuple

from thinslice.errors import InputError

TERM = re.compile(r"([1-9]\d*)?(?:(C|GRU)\(([1-9]\d*)\)|(B|P|M|G|D))")
LEGEND = (
    "Use C(n) for a convolution, GRU(n), and B for batch norm; then one of P (mean), M (maximum) or G (Gram); "
    "then B and D (dense). A number in front repeats a layer, as in 2D."
)


class Layer(NamedTuple):
    kind: str
    size: int


def parse_network(notation: str) -> tuple[list[Layer], str, list[Layer]]:
    """Return the layers over time, the kind of pooling, and the layers after it."""
    layers: list[Layer] = []
    for term in notation.replace(" ", "").upper().split("+"):
        match = TERM.fullmatch(term)
        if not match:
            raise InputError(f"'{term}' in the network '{notation}' is not a layer. {LEGEND}")
        layers += [Layer(match[2] or match[4], int(match[3] or 0))] * int(match[1] or 1)
    order = re.fullmatch(r"([CR][CRB]*)[PMG][BD]*", "".join(layer.kind.replace("GRU", "R") for layer in layers))
    if not order:
        raise InputError(f"The layers of the network '{notation}' are in no valid order. {LEGEND}")
    pool = len(order[1])
    return layers[:pool], layers[pool].kind, layers[pool + 1 :]
