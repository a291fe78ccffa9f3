"""A bundle as an MLflow model. Its input is a recording's bytes, so no request can name a path or an address."""

import importlib.metadata
import logging
import os
import shutil
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from thinslice.config.reading import SHIPPED
from thinslice.corpus.cells import read_description
from thinslice.corpus.clips import Clip
from thinslice.errors import InputError
from thinslice.scoring.bundle import Manifest, copy_bundle
from thinslice.scoring.model import Model
from thinslice.scratch import scratch_folder

# The package itself travels inside the model: its name on a public index could belong to anyone.
REQUIREMENTS = (
    "av", "babel", "charset-normalizer", "huggingface-hub", "mlflow", "numpy", "onnxruntime",
    "opencv-contrib-python-headless", "pandas", "pillow", "pyarrow", "pydantic", "psutil", "python-calamine",
    "pyyaml", "safetensors", "silero-vad", "timm", "tokenizers", "torch", "torchaudio", "transformers",
)  # fmt: skip
DESCRIPTION = {
    "transcript": "string",
    "language": "string",
    "start": "double",
    "end": "double",
    "face_region": "string",
    "speaks_at": "double",
}


def save_model(target: str, folder: str, manifest: Manifest) -> None:
    optional = [ColSpec(kind, name, required=False) for name, kind in DESCRIPTION.items()]
    scores = [ColSpec("double", column) for trait in manifest.spec.traits for column in trait.score_columns]
    who = [ColSpec("double", name) for name in ("speaks_at", "seconds_scored") if manifest.spec.finds_person]
    signature = ModelSignature(
        Schema([ColSpec("binary", "recording"), *optional]),
        Schema([*scores, ColSpec("string", "problem"), ColSpec("string", "note"), *who]),
        ParamSchema([ParamSpec("human_correlations", "boolean", False)]),
    )
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example")  # an example would be someone's recording
        logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)  # uv's environments have no pip
        copy_bundle(folder, f"{scratch}/bundle")
        mlflow.pyfunc.save_model(
            target,
            loader_module=__name__,
            data_path=f"{scratch}/bundle",
            code_paths=[str(Path(__file__).parents[1])],
            signature=signature,
            pip_requirements=[f"{name}=={importlib.metadata.version(name).split('+')[0]}" for name in REQUIREMENTS],
        )
    shutil.copytree(SHIPPED, f"{target}/code/thinslice/configs", dirs_exist_ok=True)  # a checkout keeps them apart


class _Served:
    def __init__(self, model: Model) -> None:
        self.model, self.lock = model, threading.Lock()

    def predict(self, model_input: pandas.DataFrame, params: dict[str, Any] | None = None) -> pandas.DataFrame:
        human = bool((params or {}).get("human_correlations"))
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder, self.lock:
            clips = [_clip(os.path.join(folder, str(n)), row) for n, row in enumerate(model_input.to_dict("records"))]
            try:
                table = self.model.table(clips, self.model.score(clips, self.model.decode(clips), human))
            except InputError as error:  # MLflow hides the message of any other kind
                raise MlflowException.invalid_parameter_value(str(error)) from None
        table = table.drop(columns=["file", "start", "end"], errors="ignore")
        # JSON has no NaN.
        return table.astype(object).where(table.notna(), None) if table.isna().any(axis=None) else table


def _clip(path: str, row: dict[str, Any]) -> Clip:
    Path(path).write_bytes(row["recording"] if isinstance(row["recording"], bytes | bytearray) else b"")
    cells = {name: str(row[name]).strip() for name in DESCRIPTION if not pandas.isna(row.get(name))}
    faults: list[str] = []
    description = read_description(cells, lambda column, cause: faults.append(f"{column}: {cause}"))
    return Clip.described(path, **description, missing="; ".join(faults))


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(Model(os.path.abspath(path)))
