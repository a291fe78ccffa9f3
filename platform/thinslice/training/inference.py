"""A network's outputs for whole clips. Validation, the report and `predict` all score through here."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from thinslice.features.spec import Example
from thinslice.models.hardware import any_length_attention
from thinslice.models.network import Network
from thinslice.training.batches import collate, passages, raw_seconds

BATCH_SECONDS = 160
BATCH_CLIPS = 128


@torch.no_grad()
@any_length_attention()
def run_network(
    network: Network,
    examples: Iterable[Example],
    passage_seconds: float,
    labels: np.ndarray | None = None,
    *,
    ridge_only: bool = False,
) -> np.ndarray:
    """One row for each example: the mean over its passages."""
    network.eval()
    device = next(network.parameters()).device
    owners, outputs = [], []
    for group in _groups(examples, passage_seconds):
        clips, parts = [clip for clip, _ in group], [part for _, part in group]
        owners += clips
        baseline = None
        if ridge := getattr(network, "ridge", None):
            summaries = [{name: row.summary for name, row in part.items() if row.summary is not None} for part in parts]
            with torch.autocast(device.type, enabled=False):
                baseline = ridge(summaries)
        if ridge_only and baseline is not None:
            outputs.append(baseline)
        else:
            batch = collate(parts, network, None if labels is None else labels[clips]).to(device)
            batch.baseline = baseline
            outputs.append(network(batch))
    if not outputs:
        return np.empty((0, 0))
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.add.reduceat(torch.cat(outputs).double().cpu().numpy(), starts) / np.bincount(owners)[:, None]


def _groups(examples: Iterable[Example], passage_seconds: float) -> Iterator[list[tuple[int, Example]]]:
    group: list[tuple[int, Example]] = []
    seconds = 0.0
    for clip, example in enumerate(examples):
        for part in passages(example, passage_seconds):
            group.append((clip, part))
            seconds += raw_seconds(part)
            if seconds >= BATCH_SECONDS or len(group) >= BATCH_CLIPS:
                yield group
                group, seconds = [], 0.0
    if group:
        yield group
