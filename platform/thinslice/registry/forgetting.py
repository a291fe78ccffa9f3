"""The registry's part in forgetting a person."""

import tempfile
from contextlib import suppress

from thinslice import files
from thinslice.errors import Damaged, Failure
from thinslice.progress import say
from thinslice.registry import runs
from thinslice.registry.connection import connect
from thinslice.registry.experiments import may_write
from thinslice.registry.markers import stored_models
from thinslice.registry.publishing import open_registry
from thinslice.registry.used_registries import other_registries
from thinslice.registry.versions import manifest_of, names, versions_of
from thinslice.scoring.bundle import is_bundle, read_manifest
from thinslice.scratch import scratch_folder
from thinslice.store.erasing import TABLES, Erasure, erase_from_report
from thinslice.store.home import HELD_OUT, Home


def models_trained_on(home: Home, clips: set[str]) -> list[str]:
    """The models that learnt from any of these clips, in the registry or in the home alone."""
    found = {}
    with suppress(Failure), open_registry(home) as registry:  # `erase_from_server` reports a registry that is away
        for version in (version for name in names(registry) for version in versions_of(registry, name)):
            if version.key and clips.intersection(manifest_of(registry, version).data.clips):
                found[version.name, version.key] = str(version)
    for model in stored_models(home):
        with suppress(Damaged):
            if is_bundle(model.folder) and clips.intersection(read_manifest(model.folder).data.clips):
                found.setdefault((model.name, model.key), f"{model.name}/{model.number or model.key}")
    return sorted(found.values())


def erase_from_server(home: Home, erasure: Erasure) -> None:
    """Take the person out of the reports of runs whose artifacts lie outside the home."""
    remedy = "The home is clean, but the registry's reports are not: run the command again, as one who may change them."
    with connect(home, remedy) as registry:
        writable = {own: may_write(registry.client, own) for own in registry.experiments()}
        # One that may not be changed ends the command if it has the person, so those come last.
        for run in sorted(runs.runs_where(registry), key=lambda run: not writable[run.info.experiment_id]):
            folder, run_id = run.data.tags.get(runs.FOLDER), run.info.run_id
            if not folder or run.info.artifact_uri.startswith(home.root):
                continue
            is_open = writable[run.info.experiment_id] and run.info.lifecycle_stage == "active"
            if is_open and files.listing(home.path(folder)):
                runs.log_folder(registry, run, home.path(folder))
                continue
            # The run may be a colleague's, whose people have the same names, so only a clip's id counts here.
            with tempfile.TemporaryDirectory(dir=scratch_folder()) as copy:
                stored = {artifact.path for artifact in registry.client.list_artifacts(run_id)}
                for name in stored.intersection((*TABLES, HELD_OUT, "groups.csv", "report.html")):
                    runs.download(registry, run_id, name, copy)
                places = files.listing(copy)
                if sum(erase_from_report(one, lambda record: record.get("clip") in erasure.clips) for one in places):
                    runs.upload(registry, run_id, copy)
    if servers := [uri for uri in other_registries(home) if uri.startswith("http")]:
        message = (
            f"The home is clean, but it has also logged reports to {' and '.join(servers)}. "
            "Run the command again with that in MLFLOW_TRACKING_URI."
        )
        if registry.database:
            raise Failure(message)
        say(message)
