"""A sweep as a parent run, with one child for each trial."""

from thinslice.config.sweep import Sweep
from thinslice.registry.connection import Connection
from thinslice.registry.runs import log_run
from thinslice.store.trials import FAILED, OUT_OF_TIME, STOPPED, Trial

STATUS = {FAILED: "FAILED", STOPPED: "KILLED", OUT_OF_TIME: "KILLED"}


def log_sweep(
    connection: Connection, key: str, name: str, sweep: Sweep, trials: list[Trial], winner: Trial, model_run: str
) -> None:
    """`model_run` is the id of the registered winner's run."""
    settings = {"recipe": sweep.recipe, "search": sweep.search, "set": sweep.set}
    parent = log_run(connection, key, f"sweep {name}", settings, {})
    for trial in trials:
        log_run(
            connection,
            f"{key}/{trial.number}",
            f"trial {trial.number}",
            trial.point,
            {"r": trial.r},
            history=trial.history,
            parent=parent,
            status=STATUS.get(trial.status, "FINISHED"),
        )
    connection.client.set_tag(parent, "winner", f"trial {winner.number}")
    connection.client.set_tag(model_run, "sweep", parent)
