"""What a home notes beside its bundles, so that a registry can be rebuilt from it: version numbers and aliases."""

import posixpath
from dataclasses import dataclass

from thinslice import files
from thinslice.errors import Damaged
from thinslice.progress import say
from thinslice.store.home import Home


@dataclass(frozen=True)
class StoredModel:
    name: str
    key: str
    folder: str  # of its bundle, which a deleted version no longer has
    number: int = 0  # 0 until it is registered
    deleted: bool = False

    def write_marker(self) -> None:
        files.write_json(f"{self.folder}.json", {"version": self.number} | ({"deleted": True} if self.deleted else {}))


def stored_models(home: Home, name: str = "") -> list[StoredModel]:
    """Those of one `name`, or all."""
    models = []
    for parent in [home.model(name)] if name else files.listing(home.model(), folders=True):
        markers = {place.removesuffix(".json"): _read(place) for place in files.json_parts(parent)}
        for folder in sorted({*markers, *files.listing(parent, folders=True)}):
            marker = markers.get(folder, {})
            own, key = posixpath.basename(parent), posixpath.basename(folder)
            models.append(StoredModel(own, key, folder, marker.get("version", 0), bool(marker.get("deleted"))))
    return models


def read_aliases(home: Home, name: str) -> dict[str, int]:
    place = home.model(name, "aliases.json")
    return _read(place) if files.exists(place) else {}


def write_aliases(home: Home, name: str, aliases: dict[str, int]) -> None:
    files.write_json(home.model(name, "aliases.json"), aliases)


def _read(place: str) -> dict[str, int]:
    try:
        return files.read_json(place)
    except Damaged:
        say(f"{place} is damaged, so what the registry says is used.")
        return {}
