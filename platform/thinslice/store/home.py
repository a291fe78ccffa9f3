"""The layout of a home."""

import os
import re
from dataclasses import dataclass

from thinslice import files
from thinslice.errors import InputError
from thinslice.files import Place

DEMO_TABLE = "demo-1/demo.csv"  # other generated clips need another folder
HELD_OUT = "heldout.parquet"  # in a run's report folder
EXPLANATIONS = "explanations"  # the folder of the pages of `explain`
MODEL_NAME = re.compile(r"\w[\w.-]{0,99}")


def data_folder() -> str:
    from platformdirs import user_data_dir

    return user_data_dir("thinslice")


@dataclass(frozen=True)
class Home:
    root: str

    @classmethod
    def at(cls, place: Place | None = None) -> "Home":
        given = os.fspath(place or os.environ.get("THINSLICE_HOME") or data_folder())
        if re.match(r"[A-Za-z]\w+:/", given) and not re.match("s3://[^/]", given):
            raise InputError(f"The home must be a folder or s3://BUCKET/PATH, not {given}.")
        root = files.absolute(given)
        if not files.is_remote(root) and os.path.isfile(root):
            raise InputError(f"The home must be a folder, but {root} is a file.")
        return cls(root)

    def prepare(self) -> None:
        """A new home holds faces and voices, so only its owner may enter it."""
        if not files.is_remote(self.root):
            os.makedirs(self.root, mode=0o700, exist_ok=True)

    @property
    def detector_pin(self) -> str:
        return self.path("face_model.json")

    def features(self, folder: str = "") -> str:
        return self.path("features", folder)

    def run(self, key: str = "") -> str:
        return self.path("runs", key)

    def work(self, key: str) -> str:
        return self.path("runs", key, "work")

    def report(self, key: str) -> str:
        return self.path("runs", key, "report")

    def model(self, name: str = "", key: str = "") -> str:
        return self.path("models", name, key)

    def path(self, *parts: str) -> str:
        return "/".join(part for part in (self.root, *parts) if part)


def check_model_name(name: str) -> str:
    if not MODEL_NAME.fullmatch(name):
        raise InputError(
            f"'{name}' cannot name a model. Use letters, digits, '-', '_' and '.', and start with a letter."
        )
    return name


def check_format(found: object, newest: int, what: str) -> None:
    """Refuse `what` unless its format is one from 1 to the `newest`."""
    if found not in range(1, newest + 1):
        remedy = "Upgrade thinslice" if isinstance(found, int) and found > newest else "Make it again"
        raise InputError(f"{what} has format {found}, but this release reads formats up to {newest}. {remedy}.")
