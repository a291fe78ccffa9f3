import itertools
import math
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas
import pytest
from ray.tune.search import Searcher
from support import SMALL, TINY_GRAM, TINY_JOINT, rows_of, write_csv

import thinslice
from thinslice.cluster.search import LogSearcher, trials_at_once
from thinslice.config.recipe import load_recipe
from thinslice.config.sweep import features_of, load_sweep
from thinslice.corpus.clips import BIG_FIVE
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.splits import plan_splits
from thinslice.features.audio_states import AudioStates
from thinslice.features.face import FaceStates
from thinslice.runs.sweeps import SweepRuns
from thinslice.scoring.bundle import read_weights
from thinslice.store.home import Home
from thinslice.store.trials import FINISHED, OUT_OF_TIME, STOPPED, Trial, TrialLog
from thinslice.workflows.training import training_set


def children(result):
    client = mlflow.MlflowClient(result["registry"], result["registry"])
    run = client.get_run(result["run_id"])
    return client.search_runs([run.info.experiment_id], f"tags.`mlflow.parentRunId` = '{run.data.tags['sweep']}'")


@pytest.mark.slow
def test_optuna_with_halving_and_a_larger_budget_later(corpus, home):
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
    sweep = load_sweep("gram", {"trials": 2, "epochs": 8})  # both to epoch 2, and one of them on to 8
    searcher = LogSearcher(sweep, TrialLog(str(tmp_path)), 0, 2, lambda: seen.append(searcher.progress()))
    searcher.suggest("first")
    searcher.on_trial_result("first", {"epoch": 1, "r": float("nan")})
    searcher.on_trial_result("first", {"epoch": 2, "r": 0.25})
    searcher.on_trial_complete("first")
    assert [share for share, _ in seen] == [0.1, 0.2, 0.2]
    assert seen[1][1] == "0 done, 1 running, to epoch 2, best validation r 0.250"


def simulated_search(sweep, log, qualities, random):
    """Two workers, which finish in any order. A trial's r rises with its epochs. The searcher restarts at times."""
    running, searcher = {}, LogSearcher(sweep, log, 0, 2, lambda: None)
    for name in map(str, itertools.count()):
        if len(running) < 2 and (asked := searcher.suggest(name)) == Searcher.FINISHED:
            return log.trials()
        if len(running) < 2 and asked:
            running[name] = asked["number"]
            continue
        trial = log.read(running.pop(name := random.choice(list(running))))
        rs = [qualities[trial.number] + epoch for epoch in range(trial.rung)]
        trial.history = [{"epoch": n, "validation_r": r, "validation_loss": -r} for n, r in enumerate(rs, 1)]
        trial.r, trial.status = rs[-1], FINISHED if trial.rung == sweep.set["epochs"] else STOPPED
        log.write(trial)
        searcher.on_trial_complete(name)
        if random.random() < 0.1:
            running, searcher = {}, LogSearcher(sweep, log, 0, 2, lambda: None)


@pytest.mark.parametrize("seed", range(3))
def test_how_far_a_trial_gets_follows_from_its_rank_and_not_from_its_turn(seed, tmp_path):
    random = np.random.default_rng(seed)
    qualities = random.permutation(24) / 100
    trials = simulated_search(load_sweep("gram"), TrialLog(str(tmp_path)), qualities, random)
    assert [len(trials[number].history) for number in np.argsort(-qualities)] == [60, 32, 8, 8, 8, 8] + [2] * 18


def test_a_random_search_starts_with_the_default_and_repeats_no_point():
    sweep = load_sweep("joint", {"trials": 0}).for_modalities(["audio", "text"])
    points, default = sweep.grid(), load_recipe("joint")
    assert len(points) == len(set(map(str, points))) == math.prod(map(len, sweep.space.values()))
    assert load_sweep("joint").for_modalities(["audio"]).grid() == points[:24]
    assert all(choice in [point[key] for point in points[:3]] for key, own in sweep.space.items() for choice in own)
    first = load_sweep("joint").sample_recipes()[0]
    assert first.architecture == replace(default.architecture, learner="residual")
    for name, cls in (("audio", AudioStates), ("face", FaceStates)):
        differing = {key for key, own in first.inputs[name].options.items() if getattr(cls, key) != tupled(own)}
        assert differing <= {"pooling"} and first.inputs[name].encoder == default.inputs[name].encoder


def tupled(value):
    return tuple(value) if isinstance(value, list) else value


@pytest.mark.slow
def test_a_folds_scores_owe_nothing_to_its_own_people(corpus, home, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "search: random\nfolds: 3\nspace: {audio.depth: [1, 2, 4], audio.states: [units, outputs]}"
    )
    changes = SMALL | {"modalities": "audio", "whole_clip": False, "epochs": 0, "heads": "big_five"}
    table = pandas.DataFrame(rows_of(corpus))
    clips = read_corpus(table)
    tested = table["file"].isin([clips.clips[position].file for position in plan_splits(clips, 3)[0].test])
    spoilt = table.copy()
    spoilt.loc[tested, list(BIG_FIVE)] = np.random.default_rng(0).random((tested.sum(), 5)).astype(str)
    results = [
        thinslice.tune(own, config=tmp_path / "s.yaml", set=changes, name="nested", home=home)
        for own in (table, spoilt)
    ]
    scores = [pandas.read_csv(Path(own["report"]).with_name("predictions.csv"), index_col="file") for own in results]
    assert len(scores[0]) == len(table) and results[0]["mean_r"] > results[1]["mean_r"]
    pandas.testing.assert_frame_equal(*(own.loc[table["file"][tested], list(BIG_FIVE)] for own in scores))
    assert "won the sweep among the other folds" in Path(results[0]["report"]).read_text()
    assert (
        thinslice.load(results[0]["model"], home=home).spec.extractors["audio"].depth
        == results[0]["winner"]["audio.depth"]
    )


def test_folds_are_refused_where_results_guide_the_search():
    with pytest.raises(thinslice.InputError, match="search: random"):
        load_sweep("gram", {"folds": 5})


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
    changes = {"dense": 8, "epochs": 1000, "patience": 5, "filters": 4, "trials": 0, "minutes": 0.01}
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
    while len(known) < sweep.trials:
        if len(running) < at_once and isinstance(searcher.suggest(name := str(len(known))), dict):
            running.append(name)
            known.append(len(searcher.trials) - len(running))
        else:
            searcher.on_trial_complete(running.pop(0))
    assert known == [0] * 8 + list(range(5, 21))
    assert trials_at_once(load_sweep("gram", {"trials": 0, "minutes": 5}), 16) == (16, 16)
    assert trials_at_once(load_sweep("gram-table"), 16) == (16, 16)


def test_a_trial_that_time_cut_off_does_not_compete_on_other_clips(trained, corpus, home):
    sweep, place = load_sweep("joint"), Home.at(home)
    data = training_set(read_corpus(corpus), load_recipe("joint", SMALL | {"modalities": "audio"}), place)
    runs = SweepRuns(sweep, place, dict.fromkeys(map(features_of, sweep.sample_recipes()), data), {})
    trials = [Trial(0, sweep.grid()[0], OUT_OF_TIME, 0.9), Trial(1, sweep.grid()[1], FINISHED, 0.5)]
    assert runs.ranked(trials) == trials[1:]
