"""What is planted in generated clips is learnt, and nothing else is."""

import numpy as np
import pytest
import safetensors.torch
from PIL import Image
from support import (
    SMALL,
    TINY_GRAM,
    TINY_JOINT,
    fit_here,
    read_csv,
    rows_of,
    run_of,
    speech,
    train_here,
    write_csv,
    write_media,
)

import thinslice
from thinslice.analysis.metrics import measure
from thinslice.demo.corpus import PLANTED
from thinslice.demo.media import Looks, portrait
from thinslice.models.hub import pretrained
from thinslice.runs.heldout import held_out
from thinslice.runs.planning import make_run, starting_weights
from thinslice.runs.protocol import task_of
from thinslice.store.examples import Examples

QUICK_JOINT = TINY_JOINT | {"learning_rate": 2e-3, "optimizer": "adam", "epochs": 20}


def r_by_trait(run):
    held = held_out(fit_here(run))
    return dict(
        zip((trait.name for trait in held.corpus.traits), measure(held.scores, held.corpus.labels)["r"], strict=True)
    )


@pytest.mark.parametrize("modality", ["audio", "face", "text"])
def test_each_effect_is_recovered_from_its_own_modality_and_no_other(corpus, home, trained, modality):
    r = r_by_trait(run_of(corpus, home, "joint", SMALL | {"modalities": modality, "epochs": 1}))
    for trait, source in PLANTED.items():
        assert r[trait] > 0.7 if source == modality else r[trait] < 0.35


@pytest.mark.parametrize(
    ("config", "changes", "traits"),
    [
        ("paper-gram", TINY_GRAM | {"epochs": 15}, ["extraversion", "neuroticism"]),
        ("paper-joint", QUICK_JOINT | {"modalities": "audio"}, ["extraversion"]),
        ("paper-joint", QUICK_JOINT | {"modalities": "text"}, ["openness", "hexaco_honesty_humility"]),
    ],
)
@pytest.mark.slow
def test_the_papers_networks_recover_them_too(corpus, home, config, changes, traits):
    r = r_by_trait(run_of(corpus, home, config, changes | {"folds": 3, "patience": 0}))
    assert min(r[trait] for trait in traits) > 0.6


def test_shuffled_labels_give_nothing(corpus, home, trained, tmp_path):
    rows, order = rows_of(corpus), np.random.default_rng(0).permutation(50)
    # Whole people swap labels, so a model that could recognise a person across the split would still score.
    shuffled = [
        row | {trait: rows[2 * order[n // 2] + n % 2][trait] for trait in PLANTED} for n, row in enumerate(rows)
    ]
    r = r_by_trait(run_of(write_csv(tmp_path / "t.csv", shuffled), home, "joint", SMALL | {"epochs": 2}))
    assert np.mean([r[trait] for trait in PLANTED]) < 0.1


def test_either_head_alone_and_clips_with_some_labels(corpus, home, trained, tmp_path):
    rows = [
        {key: "" if n % 4 > 1 and key.startswith("hexaco") else cell for key, cell in row.items()}
        for n, row in enumerate(rows_of(corpus))
    ]
    table = write_csv(tmp_path / "t.csv", rows)
    for heads, count in (("hexaco", 6), ("big_five", 5), ("big_five,hexaco", 11)):
        r = r_by_trait(run_of(table, home, "joint", SMALL | {"heads": heads, "epochs": 1, "modalities": "audio,text"}))
        assert len(r) == count and all(value > 0.6 for trait, value in r.items() if "extraversion" in trait)


@pytest.mark.slow
def test_an_effect_in_the_last_minute_of_twenty_is_found(home, tmp_path):
    rows, filler = [], np.concatenate([speech(5, n, pitch=110 + 12 * n) for n in range(12)])
    for person, level in enumerate(np.linspace(0.1, 0.9, 10)):
        last = np.tile(speech(5, person, pitch=100 * 2.4**level), 12)
        sound = np.concatenate([np.tile(np.roll(filler, 777 * person), 19), last])
        rows.append(
            {
                "file": write_media(tmp_path / f"{person}.wav", sounds=[sound], audio="pcm_s16le"),
                "person": person,
                "extraversion": level,
            }
        )
    changes = SMALL | {"modalities": "audio", "epochs": 1, "find_person": False}  # each pitch would be another person
    run = run_of(write_csv(tmp_path / "t.csv", rows), home, "joint", changes)
    assert r_by_trait(run)["extraversion"] > 0.6


@pytest.mark.slow
def test_hub_encoders_can_be_fine_tuned(corpus, home, tmp_path):
    changes = SMALL | {"ridge": False, "epochs": 1, "folds": 0, "refit": False, "batch_size": 8, "width": 32}
    changes |= {f"{modality}.frozen": False for modality in ("audio", "face", "text")}
    table = write_csv(tmp_path / "t.csv", rows_of(corpus)[:28:2])
    result = train_here(table, home, changes=changes, name="tuned")
    model = thinslice.load("tuned", home=home)
    expected = read_csv(result["report"].replace("report.html", "predictions.csv"))[0]
    scores = model.predict(table).set_index("file")
    assert scores.loc[expected["file"], "openness"] == pytest.approx(float(expected["openness"]), abs=1e-5)
    assert {name: len(source.revision) for name, source in model.spec.sources.items()} == dict.fromkeys(
        ("audio", "face", "text", "speech", "voices"), 40
    )
    tuned = model.state["network"].encoders["audio"].front.encoder.encoder.conv1.weight
    assert not tuned.equal(pretrained(model.spec.sources["audio"]).encoder.conv1.weight)


@pytest.mark.parametrize("modality", ["audio", "text", "face"])
def test_pretraining_lowers_its_held_out_loss_and_a_recipe_starts_from_it(corpus, home, tmp_path, modality):
    source, changes = corpus, TINY_JOINT | {"epochs": 4, "optimizer": "adam", "learning_rate": 1e-3}
    if modality == "face":
        for n in range(60):
            Image.fromarray(portrait(Looks(smile=n % 2, wall=(150 + n, 180, 175)))).save(tmp_path / f"{n}.png")
        source = write_csv(
            tmp_path / "stills.csv", [{"file": f"{n}.png", "class": ["sad", "happy"][n % 2]} for n in range(60)]
        )
    result = thinslice.pretrain(source, modality=modality, set=changes, name=modality, home=home)
    assert (
        result["held_out_loss"] < {"audio": 0.98, "text": 0.9, "face": 0.5}[modality] * result["held_out_loss_before"]
    )

    plain = run_of(corpus, home, "paper-joint", changes)
    recipe = plain.recipe.changed({f"{modality}.start_from": modality})
    run = make_run(plain.data, recipe, plain.home, starting_weights(recipe, lambda name: result["bundle"]))
    encoder = run.spec.learner.start(task_of(run, Examples(run.data.locations), run.splits[0], None)).encoders[modality]
    stored = safetensors.torch.load_file(f"{result['bundle']}/weights.safetensors")
    assert run.key != plain.key and all(
        value.equal(stored[f"encoder.{name}"]) for name, value in encoder.state_dict().items()
    )
    assert encoder.transformer.norm.weight.requires_grad
    assert result["needs"] == {"width": 32, f"{modality}.layers": 1}
    with pytest.raises(thinslice.InputError, match="pretrained with width=32"):
        starting_weights(recipe.changed({"width": 64}), lambda name: result["bundle"])
    with pytest.raises(thinslice.InputError, match="pretrained with width=32"):
        train_here(corpus, home, "paper-joint", changes | {"width": 64, f"{modality}.start_from": modality})
    with pytest.raises(thinslice.InputError, match="scores nothing"):
        thinslice.load(modality, home=home)
