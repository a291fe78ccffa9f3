import mlflow
import pytest
from support import TINY_GRAM, TINY_JOINT, rows_of, write_csv

import thinslice
from thinslice.cluster.search import LogSearcher, trials_at_once
from thinslice.config.sweep import features_of, load_sweep
from thinslice.corpus.reading import read_corpus
from thinslice.runs.sweeps import SweepRuns
from thinslice.scoring.bundle import read_weights
from thinslice.store.home import Home
from thinslice.store.trials import TrialLog
from thinslice.workflows.training import training_set


def children(result):
    client = mlflow.MlflowClient(result["registry"], result["registry"])
    run = client.get_run(result["run_id"])
    return client.search_runs([run.info.experiment_id], f"tags.`mlflow.parentRunId` = '{run.data.tags['sweep']}'")


@pytest.mark.slow
def test_optuna_with_asha_and_a_larger_budget_later(corpus, home):
    small = {"dense": 16, "epochs": 9, "filters": 8}
    first = thinslice.tune(corpus, config="gram", set=small | {"trials": 4}, name="swept", home=home)
    second = thinslice.tune(corpus, config="gram", set=small | {"trials": 12}, name="swept", home=home)
    assert [row["learning_rate"] for row in second["trials"][:4]] == [row["learning_rate"] for row in first["trials"]]
    assert len({row["learning_rate"] for row in second["trials"]}) == len(children(second)) == 12
    assert any(row["status"] == "stopped early" and row["epochs"] < 9 for row in second["trials"])
    winner = max(second["trials"], key=lambda row: row["validation r"])
    assert winner["status"] == "winner" and second["winner"]["learning_rate"] == winner["learning_rate"]
    assert "leads the runner-up" in second["verdict"][-1]
    assert thinslice.load(second["model"], home=home).manifest.recipe["learning_rate"] == winner["learning_rate"]


def test_progress_moves_with_each_epoch_of_a_running_trial(tmp_path):
    seen = []
    sweep = load_sweep("gram", {"trials": 2})
    searcher = LogSearcher(sweep, TrialLog(str(tmp_path)), 0, 2, lambda: seen.append(searcher.progress(10)))
    searcher.suggest("first")
    searcher.on_trial_result("first", {"epoch": 2, "r": float("nan")})
    searcher.on_trial_result("first", {"epoch": 5, "r": 0.25})
    searcher.on_trial_complete("first")
    assert [share for share, _ in seen] == [0.1, 0.25, 0.5]
    assert seen[1][1] == "0 done, 1 running, to epoch 5, best validation r 0.250"


def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(corpus, home, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "recipe: paper-gram\nsearch: grid\nspace:\n  learning_rate: [1e30, 1e-3]\n  dense: [16, 10000000000000]\n"
    )
    changes = {key: value for key, value in TINY_GRAM.items() if key not in ("learning_rate", "dense")} | {"epochs": 2}
    result = thinslice.tune(corpus, config=tmp_path / "s.yaml", set=changes, name="fragile", home=home)
    statuses = [row["status"][:25] for row in result["trials"]]
    assert statuses == ["failed: Training diverged", "failed: out of memory", "winner", "failed: out of memory"]
    assert sorted(run.info.status for run in children(result)) == ["FAILED"] * 3 + ["FINISHED"]


@pytest.mark.slow
def test_a_budget_in_time_ends_the_search_and_says_so(corpus, home):
    changes = {"dense": 8, "epochs": 1000, "patience": 5, "filters": 4, "trials": 0, "minutes": 0.25}
    result = thinslice.tune(corpus, config="gram", set=changes, name="timed", home=home)
    assert "Time ran out for" in result["verdict"][-1] and len(children(result)) == len(result["trials"])


@pytest.mark.parametrize(
    ("name", "changes", "systems"),
    [
        ("gram-table", {"dense": 8, "epochs": 1}, 9),
        ("joint-table", TINY_JOINT | {"epochs": 1, "modalities": "text"}, 3),
    ],
)
@pytest.mark.slow
def test_the_papers_tables(corpus, home, name, changes, systems, capsys):
    result = thinslice.tune(corpus, config=name, set=changes, name=name, home=home)
    assert not capsys.readouterr().out
    assert [row["metric"] for row in result["systems"]] == [
        metric for metric in ("r", "1-MAE", "accuracy", "F1") for _ in range(systems)
    ]
    assert len(result["metrics"]) == 12 and any(
        row["mean"] == pytest.approx(result["mean_r"]) for row in result["systems"]
    )


def test_a_sweeps_key_covers_its_splits_and_the_encoder_that_it_starts_from(corpus, home, tmp_path):
    def key(rows, name="gram", changes=None, starts=None):
        sweep, clips = load_sweep(name, changes), read_corpus(write_csv(tmp_path / "t.csv", rows))
        recipes = sweep.sample_recipes()
        prepared = {features_of(recipes[0]): training_set(clips, recipes[0], Home(home))}
        return SweepRuns(sweep, Home(home), prepared, dict.fromkeys(prepared, starts or {})).key

    rows = rows_of(corpus)
    assert (
        key(rows)
        == key(rows[::-1], changes={"trials": 99})
        != key([row | {"person": row["person"] + "x"} for row in rows])
    )

    small = {"width": 16, "audio.layers": 1, "epochs": 1}
    (tmp_path / "s.yaml").write_text("recipe: paper-joint\ntrials: 2\nspace: {l2: [0, 0.1]}")
    changes = small | {"modalities": "audio", "audio.start_from": "start"}
    encoders = [thinslice.pretrain(corpus, set=small | {"seed": seed}, name="start", home=home) for seed in (0, 1)]
    assert (
        len({key(rows, str(tmp_path / "s.yaml"), changes, {"audio": read_weights(own["bundle"])}) for own in encoders})
        == 2
    )


def test_on_a_large_cluster_guided_trials_wait_for_results(tmp_path):
    sweep, log = load_sweep("gram"), TrialLog(str(tmp_path))
    at_once, guided = trials_at_once(sweep, 16)
    searcher, running, known = LogSearcher(sweep, log, 0, guided, lambda: None), [], []
    while len(searcher.done) < sweep.trials:
        if len(running) < at_once and isinstance(searcher.suggest(name := str(len(known))), dict):
            running.append(name)
            known.append(len(searcher.done))
        else:
            searcher.on_trial_complete(running.pop(0))
    assert known == [0] * 8 + list(range(5, 21))
    assert trials_at_once(load_sweep("gram", {"trials": 0, "minutes": 5}), 16) == (16, 16)
    assert trials_at_once(load_sweep("gram-table"), 16) == (16, 16)
