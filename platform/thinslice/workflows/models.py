"""`models`, and finding the model that `--model` names."""

import os
from typing import Any

from thinslice import files
from thinslice.config.recipe import Device
from thinslice.files import Place
from thinslice.models.device import check_device
from thinslice.progress import say
from thinslice.registry.references import look_up
from thinslice.scoring.bundle import is_bundle
from thinslice.scoring.model import Model
from thinslice.store.home import Home


def locate_model(reference: str, home: Home) -> tuple[str, str]:
    """The folder of a model's bundle, and its name with its version."""
    if "/" in reference and not reference.startswith(("models:", "runs:")) and is_bundle(files.absolute(reference)):
        return files.absolute(reference), reference
    if found := look_up(home, reference):
        return found
    from thinslice.registry.publishing import open_registry
    from thinslice.registry.versions import bundle_folder, find

    with open_registry(home) as registry:
        version = find(registry, reference)
        return bundle_folder(registry, version), str(version)


def load(model: Place, *, home: Place | None = None, device: Device = "auto") -> Model:
    """Load a model, whose `predict` scores recordings.

    Args:
        model: `NAME` (its champion), `NAME@alias`, `NAME/3`, an MLflow URI, or the folder of a bundle.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        device: `cpu` or `gpu`. By default a GPU, if torch can use it.
    """
    check_device(device)
    loaded = Model(*locate_model(os.fspath(model), Home.at(home)), device)
    if loaded.manifest.thinslice == "0.1.0":
        say(
            f"{loaded.name} is from release 0.1.0, and scores all of a recording. "
            "Training it again makes it robust to silence, level, noise and other people."
        )
    return loaded


def models(
    name: str | None = None,
    *,
    champion: str | None = None,
    delete: str | None = None,
    ui: int | None = None,
    home: Place | None = None,
) -> dict[str, Any]:
    """List the registered versions.

    Args:
        name: List this model only.
        champion: First move the champion alias to this version, such as `study/2`.
        delete: First delete this version, and every copy of its weights.
        ui: First serve MLflow's page on this port, until Ctrl-C.
        home: The home. By default THINSLICE_HOME, or the user's data folder.
    """
    from thinslice.registry import connection, deleting, publishing, versions

    with publishing.open_registry(Home.at(home)) as registry:
        if delete:
            say(deleting.delete_version(registry, delete))
        if champion:
            chosen = versions.find(registry, champion)
            with registry.locked(chosen.name):
                versions.set_alias(registry, chosen)
            say(f"{chosen} is now the champion.")
        if ui and registry.uri.startswith("http"):
            say(f"MLflow's page is at {registry.shown_uri}")
        elif ui:
            say(f"MLflow's page will be at http://127.0.0.1:{ui} in a few seconds. Ctrl-C stops it.")
            connection.serve_page(registry, ui)
            publishing.sync(registry)
        return {"registry": registry.shown_uri, "versions": list(versions.describe(registry, name))}
