"""The registries other than its own that hold a home's reports and weights."""

from thinslice import files
from thinslice.registry.connection import Connection, without_secrets
from thinslice.registry.references import named_uris
from thinslice.store.home import Home


def record_registry(connection: Connection) -> None:
    """Record that the `connection`'s home has logged there."""
    if not connection.database and (uri := without_secrets(named_uris()[0])):
        place = connection.home.path("registries-used", f"{files.digest(uri)}.json")
        files.write_json(place, {"format": 1, "uri": uri})


def other_registries(home: Home) -> list[str]:
    """Those that the environment does not name now. None is called, or this user's password would go to it."""
    used = (files.read_json(place)["uri"] for place in files.json_parts(home.path("registries-used")))
    return [uri for uri in used if uri != without_secrets(named_uris()[0])]
