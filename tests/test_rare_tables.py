"""Rarer forms of tables that could lose or change a label. All are generated."""

import json

import numpy as np
import pandas
import pytest
from support import cli, write_csv

from thinslice import InputError
from thinslice.config.sweep import load_sweep
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.ratings import collect
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.transcripts import read_cues

FLOOR = {f"Q{n}": 3 for n in range(1, 11)} | {"Q1": 5, "Q6": 1}  # no extraversion at all, in the BFI-10
PAIRS = [("a.wav", "b.wav"), ("b.wav", "c.wav"), ("a.wav", "c.wav"), ("c.wav", "a.wav")]


def read(folder, rows, **options):
    return read_corpus(write_csv(folder / "t.csv", rows), **options)


def rated(count, **columns):
    return [
        {"file": f"{n}.wav", "person": f"p{n}", "openness": n / count}
        | {title: cells[n % len(cells)] for title, cells in columns.items()}
        for n in range(count)
    ]


def labels(corpus, trait):
    return corpus.labels[:, [own.name for own in corpus.traits].index(trait)].tolist()


def test_a_code_for_no_answer_spares_computed_labels(tmp_path):
    corpus = read(tmp_path, [{"file": "a.wav"} | FLOOR], questionnaire="bfi10", missing="0", reversed="raw")
    assert labels(corpus, "extraversion") == [0]


def test_tables_whose_titles_run_in_opposite_directions_are_refused(tmp_path):
    with pandas.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, title in (("a", "neuroticism"), ("b", "Emotional Stability")):
            pandas.DataFrame({"file": [f"{name}.wav"], title: [0.1]}).to_excel(book, sheet_name=name, index=False)
    assert "opposite directions" in " ".join(read_corpus(tmp_path / "t.xlsx").errors)


def test_pairs_keep_a_passage_of_both_sides_and_name_what_is_unused(tmp_path):
    rows = [{"extraversion": a, "file_a": a, "file_b": b, "start": 1, "end": 4, "mood": "x"} for a, b in PAIRS]
    corpus = read(tmp_path, rows)
    assert [tuple(clip.segments[0]) for clip in corpus.clips] == [(1, 4)] * 3
    assert "not used: mood" in " ".join(corpus.reading) and "different clips" not in " ".join(corpus.warnings)


def test_a_clip_of_two_people_in_pairs_is_refused(tmp_path):
    rows = [
        {"file_a": a, "file_b": b, "person_a": n, "person_b": b, "extraversion": a} for n, (a, b) in enumerate(PAIRS)
    ]
    with pytest.raises(InputError, match="differ"):
        read(tmp_path, rows)


def test_a_keys_words_follow_another_scale(tmp_path):
    (tmp_path / "key.yaml").write_text("traits: {openness: [1, 2, 3, 4]}\nwords: {nope: 1, yep: 5}")
    rows = [{"file": f"{word}.wav"} | {f"Q{n}": word for n in range(1, 5)} for word in ("nope", "yep")]
    assert labels(read(tmp_path, rows, questionnaire=str(tmp_path / "key.yaml"), scale=(1, 7)), "openness") == [0, 1]


def test_json_beside_other_tables_is_named(tmp_path):
    write_csv(tmp_path / "r1.csv", [{"file": "a.wav"} | FLOOR])
    (tmp_path / "r2.json").write_text(json.dumps([{"file": "b.wav"} | FLOOR]))
    assert "r2.json" in " ".join(collect([tmp_path], Codebook.of(questionnaire="bfi10", reversed="raw")).warnings)


def test_an_empty_duration_is_the_rest_of_the_clip(tmp_path):
    rows = [{"file": f"{n}.wav", "len": length} | FLOOR for n, length in enumerate([4, ""])]
    corpus = read(tmp_path, rows, questionnaire="bfi10", reversed="raw", columns="duration=len")
    assert [clip.segments[0].end for clip in corpus.clips] == [4, np.inf]


@pytest.mark.parametrize(("cell", "status"), [("NA", 0), ("0", 2)])
def test_score_takes_no_missing_or_faulty_audio_for_a_path(tmp_path, cell, status):
    table = write_csv(tmp_path / "t.csv", [{"file": "a.wav", "audio": cell} | FLOOR])
    assert (
        cli("score", table, "--questionnaire", "bfi10", "--reversed", "raw", "--out", tmp_path / "l.csv")[0] == status
    )
    assert status or "/NA" not in (tmp_path / "l.csv").read_text()


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (rated(3, **{"Start (min)": [2], "End (min)": [5]}), {"columns": "start=Start (min),end=End (min)"}, "seconds"),
        ([{"file": "a.wav"} | FLOOR], {"questionnaire": "bfi10", "items": "Q10-Q1"}, "backwards"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, rows, options, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, rows, **options)


def test_missing_cells_make_no_group_and_spare_the_others(tmp_path):
    stability = [*range(1, 9), "NA", 99]
    people = [{"person": f"p{n}", "Emotional Stability": stability[n % 10], "twin": n % 2} for n in range(20)]
    table = write_csv(tmp_path / "people.csv", people)
    corpus = read(tmp_path, rated(20, sex=["F", "M", "NA"]), people=table, missing="0,99")
    assert set(corpus.groups["sex"]) == {"F", "M", ""} and set(corpus.groups["twin"]) == {"0", "1"}
    (reports,) = corpus.covariates.values()
    np.testing.assert_array_equal(reports[:10], [*range(-1, -9, -1), np.nan, np.nan])


def test_zeros_and_ones_are_yes_or_no_on_a_scale_from_zero(tmp_path):
    corpus = read(tmp_path, rated(20, hired=[0, 1]), traits="hired", scale=(0, 6))
    assert labels(corpus, "hired")[:2] == [0, 1]


def test_a_sentence_with_a_colon_names_no_speaker(tmp_path):
    (tmp_path / "a.txt").write_text(text := "So here is what I think about it: I love my job.")
    assert [cue.text for cue in read_cues(str(tmp_path / "a.txt"))] == [text]


def test_set_fixes_a_searched_key_that_has_its_section(tmp_path):
    (tmp_path / "s.yaml").write_text("recipe: paper-gram\nsearch: grid\nspace: {training.epochs: [10, 20]}")
    assert {own.training.epochs for own in load_sweep(str(tmp_path / "s.yaml"), {"epochs": 3}).sample_recipes()} == {3}
