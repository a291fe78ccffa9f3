"""The last step of a run: its bundle becomes a version, which challenges the champion."""

from thinslice.progress import stage
from thinslice.registry.champion import challenge
from thinslice.registry.publishing import open_registry, publish
from thinslice.reports.results import Registered
from thinslice.runs.run import Run


def register(run: Run, name: str) -> Registered:
    bundle = run.home.model(name, run.key)
    remedy = f"The model is safe in {bundle}: run the same command again to register it."
    with stage("Registering"), open_registry(run.home, remedy, fresh=bundle) as registry:
        version = publish(registry, name, run.key)
        champion, why = challenge(registry, version, run.data)
    return Registered(
        model=str(version),
        name=name,
        version=version.number,
        champion=champion,
        champion_reason=why,
        run_id=version.run_id,
        registry=registry.shown_uri,
        bundle=bundle,
        clips=len(run.data.items),
        rejected=len(run.data.rejects),
    )
