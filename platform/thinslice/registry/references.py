"""From a model's name to its bundle, without MLflow and without writing: quick, and right for a read-only home."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from thinslice import files
from thinslice.registry.markers import read_aliases, stored_models
from thinslice.scoring.bundle import is_sound
from thinslice.store.home import MODEL_NAME, Home

CHAMPION = "champion"
BUNDLE = "model/data/bundle"  # within a run's artifacts
RUN = "thinslice.run"  # a version's tag: its key in the home
SYNCED = "thinslice.aliases"  # a model's tag: its aliases when the home and the registry last agreed


class Reference(NamedTuple):
    name: str
    alias: str
    number: str  # digits, `latest`, or empty for the alias

    def resolve(self, numbers: list[int], aliases: dict[str, int]) -> int | None:
        if self.number == "latest":
            return max(numbers, default=None)
        return int(self.number) if self.number else aliases.get(self.alias)


def parse_reference(text: str) -> Reference | None:
    """`NAME`, `NAME@alias` or `NAME/3`, also after `models:/`."""
    parts = re.fullmatch(rf"(?:models:/+)?({MODEL_NAME.pattern})(?:@([\w-]+)|/(\d+|latest))?", text)
    return Reference(parts[1], parts[2] or CHAMPION, parts[3] or "") if parts else None


def embedded_uri(database: Path) -> str:
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")


def named_uris(default: str = "") -> tuple[str, str]:
    """Where runs go, and where models go. One variable alone stands for both, and without any the `default` does."""
    runs, models = os.environ.get("MLFLOW_TRACKING_URI"), os.environ.get("MLFLOW_REGISTRY_URI")
    return runs or models or default, models or runs or default


def look_up(home: Home, text: str) -> tuple[str, str] | None:
    """The bundle's folder and its `NAME/3`, or None where the registry must be opened to tell."""
    database, reference = Path(home.path("mlflow.db")), parse_reference(text)
    if not reference or files.is_remote(home.root) or set(named_uris(own_uri := embedded_uri(database))) != {own_uri}:
        return None
    stored, aliases = stored_models(home, reference.name), read_aliases(home, reference.name)
    folders = {model.number: [model.folder] for model in stored if model.number and not model.deleted}
    try:
        registered, own, agreed = _registered(database, home, reference.name)
        in_step = registered.keys() == folders.keys() and own == agreed == aliases
        folders, aliases = registered, own
    except sqlite3.Error:
        in_step = False
    if not in_step and files.is_writable(str(database)):
        return None
    number = reference.resolve(list(folders), aliases)
    folder = next(filter(is_sound, folders.get(number or 0, ())), None)
    return (folder, f"{reference.name}/{number}") if folder else None


def _registered(database: Path, home: Home, name: str) -> tuple[dict[int, list[str]], dict[str, int], dict[str, int]]:
    """Where each version's bundle may lie, the aliases, and the aliases as the home last had them."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=60)) as sql:
        versions = sql.execute(
            "SELECT version, value, run_id FROM model_versions JOIN model_version_tags USING (name, version) "
            "WHERE name = ? AND key = ? AND current_stage != 'Deleted_Internal'",
            [name, RUN],
        ).fetchall()
        aliases = dict(sql.execute("SELECT alias, version FROM registered_model_aliases WHERE name = ?", [name]))
        agreed = sql.execute("SELECT value FROM registered_model_tags WHERE name = ? AND key = ?", [name, SYNCED])
        folders = {
            number: [home.model(name, key), home.path("artifacts", run_id, "artifacts", BUNDLE)]
            for number, key, run_id in versions
        }
        return folders, aliases, json.loads((agreed.fetchone() or ["{}"])[0])
