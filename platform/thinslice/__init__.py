"""Learn apparent personality from recordings. `docs/python.md` shows these functions."""

import importlib
from typing import TYPE_CHECKING, Any

from thinslice.errors import Failure, InputError

if TYPE_CHECKING:
    from thinslice.workflows.comparing import compare
    from thinslice.workflows.evaluation import evaluate
    from thinslice.workflows.explaining import explain
    from thinslice.workflows.exporting import export
    from thinslice.workflows.fetching import fetch
    from thinslice.workflows.forgetting import forget
    from thinslice.workflows.inspection import check, preprocess
    from thinslice.workflows.models import load
    from thinslice.workflows.pretraining import pretrain
    from thinslice.workflows.questionnaires import score
    from thinslice.workflows.training import train
    from thinslice.workflows.tuning import tune

__version__ = "0.2.0"
# Each is imported when first used, so that `thinslice --help` waits for none.
_WORKFLOWS = {
    "check": "inspection",
    "compare": "comparing",
    "evaluate": "evaluation",
    "explain": "explaining",
    "export": "exporting",
    "fetch": "fetching",
    "forget": "forgetting",
    "load": "models",
    "preprocess": "inspection",
    "pretrain": "pretraining",
    "score": "questionnaires",
    "train": "training",
    "tune": "tuning",
}
__all__ = [
    "Failure",
    "InputError",
    "check",
    "compare",
    "evaluate",
    "explain",
    "export",
    "fetch",
    "forget",
    "load",
    "preprocess",
    "pretrain",
    "score",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _WORKFLOWS:
        raise AttributeError(f"module 'thinslice' has no attribute '{name}'")
    return getattr(importlib.import_module(f"thinslice.workflows.{_WORKFLOWS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
