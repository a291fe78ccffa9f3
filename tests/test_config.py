import dataclasses
import inspect
import re
from types import SimpleNamespace

import pytest
from support import ROOT

import thinslice
from thinslice import InputError
from thinslice.config.notation import parse_network
from thinslice.config.recipe import FIELDS, load_recipe
from thinslice.config.sweep import load_sweep
from thinslice.features.catalog import EXTRACTORS


def test_the_paper_recipes_hold_the_papers_settings():
    gram, joint = (SimpleNamespace(**load_recipe(name).flat()) for name in ("paper-gram", "paper-joint"))
    assert (gram.network, gram.dense, gram.dropout, gram.epochs) == ("C(128)+G+B+2D", 512, 0.4, 300)
    assert (gram.optimizer, gram.learning_rate, gram.batch_size, gram.l2, gram.refit) == ("adam", 1e-4, 16, 1e-4, True)
    assert (joint.audio["layers"], joint.face["layers"], joint.text["layers"], joint.fusion_layers) == (4, 2, 6, 2)
    assert (joint.width, joint.attention_heads, joint.batch_size, joint.optimizer) == (256, 4, 8, "radam")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_changes_its_base(tmp_path, encoding):
    text = (
        "base: paper-joint\r\nlearning_rate: 3e-4\r\naudio.layers: 2\r\nface:\r\n  layers: 1\r\nmodalities: audio, "
        "face\r\n"
    )
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(str(tmp_path / "mine.yaml"), {"epochs": "7"})
    assert (recipe.training.learning_rate, recipe.audio.layers, recipe.face.layers, recipe.training.epochs) == (
        3e-4,
        2,
        1,
        7,
    )
    assert recipe.data.modalities == ("audio", "face") and "mobilenetv3" in recipe.face.encoder


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"audio.layer": 3}, "Unknown key 'audio.layer'. Did you mean 'layers'"),
        ({"epochs": "many"}, "'epochs' must be a valid integer, not 'many'"),
        ({"epochs": True}, "valid integer"),
        ({"learning_rate": float("nan")}, "finite"),
        ({"workers": 100}, "cannot share a batch"),
        ({"modalities": "smell"}, "'audio', 'face' or 'text'"),
        ({"width": 30}, "multiple"),
        ({"averaging": 1}, "'averaging' must be less than 1, not 1"),
        ({"audio.window_seconds": 99}, "'audio.window_seconds' must be less than or equal to 30"),
        ({"extractors.more.kind": "mfc"}, "Did you mean 'mfcc'"),
        ({"audio.kind": "face_states"}, "Did you mean 'audio_states'"),
        ({"extractors.x.kind": "audio_states"}, "'extractors.x.encoder' must name"),
        ({"face.views": ""}, "'face.views' must not be empty"),
        ({"learner": "forest"}, "no learner 'forest'"),
        ({"learner": "neural", "epochs": 0}, "at least 1"),
        ({"folds": 1}, "at least 2"),
    ],
)
def test_a_wrong_value_is_named(changes, message, corpus):
    with pytest.raises(InputError, match=message):
        thinslice.check(corpus, set=changes)


def test_a_key_means_the_same_with_and_without_its_section(tmp_path):
    (tmp_path / "r.yaml").write_text("training:\n  epochs: 7\narchitecture.width: 64\n")
    flat = load_recipe("joint", {"epochs": 7, "width": 64})
    assert flat == load_recipe(str(tmp_path / "r.yaml")) == load_recipe("joint", {"training.epochs": 7, "width": 64})


def test_the_manual_names_every_key_and_extractor():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/recipes.md").read_text()))
    options = {own.name for cls in EXTRACTORS.values() for own in dataclasses.fields(cls)} - {
        "speech",
        "detector",
        "person",
    }
    assert {*FIELDS, *EXTRACTORS, *options} <= named


@pytest.mark.parametrize("name", [name for name in thinslice.__all__ if name.islower()])
def test_a_public_function_documents_each_argument(name):
    function = getattr(thinslice, name)
    assert re.findall(r"^ +(\w+): ", function.__doc__, re.MULTILINE) == list(inspect.signature(function).parameters)


@pytest.mark.parametrize("again", ["epochs: 4", "training: {epochs: 4}", "training.epochs: 4"])
def test_a_key_given_twice_is_refused(tmp_path, again):
    (tmp_path / "r.yaml").write_text(f"epochs: 3\n{again}\n")
    with pytest.raises(InputError, match="'epochs' is given twice"):
        load_recipe(str(tmp_path / "r.yaml"))


def test_notation():
    assert parse_network("2C(8) + GRU(4)+B+M+2D") == ([("C", 8), ("C", 8), ("GRU", 4), ("B", 0)], "M", [("D", 0)] * 2)
    for wrong in ("C(8)+D", "G+D", "C(8)+P+G", "C(0)+P", "C(8)+P+C(8)", "C8+P", ""):
        with pytest.raises(InputError, match="network"):
            parse_network(wrong)


@pytest.mark.parametrize(("name", "trials"), [("gram", 24), ("joint", 24), ("gram-table", 9), ("joint-table", 12)])
def test_shipped_sweeps_make_valid_recipes(name, trials):
    sweep = load_sweep(name)
    assert sweep.most_trials == trials and len(sweep.sample_recipes()) >= 9


def test_set_caps_a_sweep_fixes_a_value_or_narrows_the_space():
    sweep = load_sweep("gram", {"trials": 3, "epochs": 5, "filters": 8})
    recipe = sweep.recipe_at({"filters": 8, "convolutions": 2, "dense_layers": 3, "learning_rate": 1e-3})
    assert (sweep.most_trials, sweep.space["filters"], recipe.training.epochs, recipe.architecture.network) == (
        3,
        [8],
        5,
        "2C(8)+G+B+3D",
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("space: {learning_rate: {low: 1e-3}}", "'space.learning_rate.high' is missing"),
        ("space: {learning_rate: {low: 1e-2, high: 1e-4}}", "'space.learning_rate' must rise"),
        ("space: {learning_rate: 0.001}", "must be a list"),
        ("space: {audio: {layers: [0, 1]}}", "with a dot"),
        ("space: {width: [64, 128]}", "does nothing in the gram model"),
        ("space: {l2: [0, 1]}\nset: {l2: 0.1}", "both fixed"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_work(tmp_path, lines, message):
    (tmp_path / "beside.yaml").write_text("base: paper-gram")
    (tmp_path / "s.yaml").write_text(f"recipe: beside.yaml\ntrials: 2\n{lines}")
    with pytest.raises(InputError, match=message):
        load_sweep(str(tmp_path / "s.yaml")).sample_recipes()
