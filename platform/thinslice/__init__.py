"""Learn apparent personality from recordings. `docs/python.md` shows these functions."""

import importlib
from typing import Any

from thinslice.errors import Failure, InputError

# Each is imported when first used, so that `thinslice --help` waits for none.
_WORKFLOWS = {
    "check": "inspection",
    "evaluate": "evaluation",
    "forget": "forgetting",
    "load": "models",
    "preprocess": "inspection",
    "pretrain": "pretraining",
    "score": "questionnaires",
    "train": "training",
    "tune": "tuning",
}
__all__ = ["Failure", "InputError", *_WORKFLOWS]


def __getattr__(name: str) -> Any:
    if name not in _WORKFLOWS:
        raise AttributeError(f"module 'thinslice' has no attribute '{name}'")
    return getattr(importlib.import_module(f"thinslice.workflows.{_WORKFLOWS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
