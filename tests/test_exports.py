"""Known ratings, written as each tool exports them, come back. All ratings but the shared cases' are generated."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import exports
import numpy as np
import pandas
import pyreadstat
import pytest
from support import DATA, cli, needs_data

import thinslice
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.unrated import clips_to_score

TRAITS = ["extraversion", "agreeableness", "conscientiousness", "neuroticism", "openness"]
REVERSED = np.isin(np.arange(1, 11), (1, 3, 4, 5, 7))


def generated(folder, seed):
    """BFI-10 answers from 0 to 4, and their labels (raters, clips, traits)."""
    random = np.random.default_rng(seed)
    answers = random.integers(5, size=(random.integers(2, 5), random.integers(2, 5), 10))
    (folder / "clips").mkdir()
    for number in range(answers.shape[1]):
        (folder / exports.clip(number)).touch()
    keyed = np.where(REVERSED, 4 - answers, answers)
    return random, answers, (keyed[..., :5] + keyed[..., 5:]) / 8


def saved(path, grid, random):
    """With any separator, encoding and case of the header."""
    case = [str, str.upper, str.lower][random.integers(3)]
    grid = [list(map(case, grid[0])), *grid[1:]]
    if not random.integers(4):
        pandas.DataFrame(grid).to_excel(path.with_suffix(".xlsx"), header=False, index=False)
        return path.with_suffix(".xlsx")
    with open(path, "w", newline="", encoding=random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])) as file:
        csv.writer(file, delimiter=random.choice(list(",;\t"))).writerows(grid)
    return path


def assert_gives(source, right, **options):
    """Through `score` and its output, and straight from the export."""
    out = source.parent / "labels.csv"
    thinslice.score(source, questionnaire="bfi10", out=out, **options)
    for corpus in (read_corpus(out), read_corpus(source, questionnaire="bfi10", **options)):
        assert all("same for every clip" in line for line in corpus.errors) and not any(c.missing for c in corpus.clips)
        assert [Path(clip.file).name for clip in corpus.clips] == [f"person {n}.wav" for n in range(right.shape[1])]
        assert [list(given) for given in corpus.ratings] == [[f"r{n}" for n in range(len(right))]] * right.shape[1]
        found = [list(given.values()) for given in corpus.with_traits(TRAITS).ratings]
        np.testing.assert_allclose(np.transpose(found, (1, 0, 2)), right, atol=1e-6)
    assert len(clips_to_score([source], **options)) == right.shape[1]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("write", exports.WRITERS, ids=lambda write: write.__name__)
def test_each_export_gives_back_its_ratings(tmp_path, write, seed):
    random, answers, right = generated(tmp_path, seed)
    assert_gives(saved(tmp_path / "answers.csv", write(answers, random), random), right)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", [exports.jspsych_trials, exports.label_studio_tasks])
def test_so_does_json(tmp_path, write, seed):
    random, answers, right = generated(tmp_path, seed)
    (tmp_path / "a.json").write_text(json.dumps(write(answers, random)))
    assert_gives(tmp_path / "a.json", right)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize("codes", [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1], [11, 12, 13, 14, 15]])
def test_spss_and_stata_give_their_value_labels_and_missing_codes(tmp_path, suffix, codes):
    _, answers, right = generated(tmp_path, 0)
    rows = [
        {"file": c, "rater": r} | {f"q{n}": codes[v] for n, v in enumerate(own, 1)}
        for r, c, own in exports.long(answers)
    ]
    frame, absent = pandas.DataFrame(rows).astype({"q1": object}), -99 if suffix == "sav" else "a"
    frame.loc[0, "q1"], right[0, 0, 0] = absent, np.nan
    labels = {f"q{n}": dict(zip(codes, exports.WORDS, strict=True)) for n in range(1, 11)}
    labels["file"] = {c: exports.clip(c) for c in range(5)}
    missing = {"missing_ranges" if suffix == "sav" else "missing_user_values": {"q1": [absent]}}
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / f"a.{suffix}", variable_value_labels=labels, **missing)
    assert_gives(tmp_path / f"a.{suffix}", right)


@pytest.mark.parametrize("seed", range(6))
def test_the_user_can_say_what_is_what(tmp_path, seed):
    random, answers, right = generated(tmp_path, seed)
    titles = [f"Seems {word}, I think" for word in "abcdefghij"]
    shuffled = random.permutation(10)
    rows = [
        {"file": "a note", "Which one?": exports.clip(c), "Wer": r} | {titles[n]: 25 * own[n] - 50 for n in shuffled}
        for r, c, own in exports.long(answers)
    ]
    rows[0][titles[0]], right[0, 0, 0] = "999", np.nan
    source = saved(tmp_path / "a.csv", exports.grid(rows), random)
    assert_gives(
        source,
        right,
        columns="file=which one,rater=Wer",
        items=",".join(titles) if seed % 2 else titles,
        scale=(-50, 50),
        missing=999,
    )


def test_what_was_taken_and_left_out_is_printed(tmp_path):
    random, answers, right = generated(tmp_path, 1)
    pandas.DataFrame(exports.qualtrics(answers, random)).to_csv(tmp_path / "a.csv", header=False, index=False)
    for command in ("score", "check"):
        out = cli(command, tmp_path / "a.csv", "--questionnaire", "bfi10")[1]
        assert "export of Qualtrics" in out and "'video' as file" in out and "'ResponseId' as rater" in out
        assert (
            f"extraversion = {right[0, 0, 0]:.3g}, the mean of Q3_1 '{exports.WORDS[answers[0, 0, 0]]}' reversed" in out
        )
        assert re.search(r"row \d+: a survey preview", out) and re.search(r"row \d+: an unfinished response", out)


def test_two_numbers_that_may_each_be_the_clips_are_refused(tmp_path):
    row = {"HITId": "H", "AssignmentId": "A"} | {f"Input.url{c}": f"{c}.wav" for c in range(1, 11)}
    with pytest.raises(thinslice.InputError, match="either number"):
        answers = {f"Answer.q{a + 1}_{b + 1}": 3 for a, b in np.ndindex(10, 10)}
        thinslice.score(pandas.DataFrame([row | answers]), questionnaire="bfi10")


CASES = {  # the options that its refusal names, with the values that only the user knows
    "agree-is-one": "", "already-reversed": "--reversed recoded", "bfi10-slider": "--scale 0,100", "bfi44": "",
    "consent-is-q1": "--questionnaire bfi10:Q2-Q11", "jspsych-likert": "", "limesurvey-codes": "",
    "missing-code": "--missing=-99", "mturk-batch": "", "qualtrics-loop": "", "qualtrics-preview": "",
    "qualtrics-second-header": "", "seven-point-words": "", "spss-sav": "", "tipi": "", "zero-based": "--scale 0,4",
}  # fmt: skip


def laid_out(case, folder):
    shutil.copytree(DATA.parent / "cases" / case, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    (folder / "clips").mkdir()
    for line in (folder / "clips.txt").read_text().splitlines():
        (folder / "clips" / line.split()[0]).touch()
    return folder


@needs_data
@pytest.mark.parametrize("case", CASES)
def test_the_shared_cases_of_answers(tmp_path, case):
    folder, remedy = laid_out(case, tmp_path), shlex.split(CASES[case])
    command = ["score", next(folder.glob("answers.*")), "--out", folder / "labels.csv"]
    key = ["--questionnaire", case if case in ("bfi44", "tipi") else "bfi10"]
    status, _, err = cli(*command, *key)
    if remedy:
        assert status == 2 and remedy[0] in err
        assert cli(*command, *key * (remedy[0] != key[0]), *remedy)[0] == 0
    right = pandas.read_csv(folder / "right.csv")
    pandas.testing.assert_frame_equal(
        pandas.read_csv(folder / "labels.csv")[right.columns], right, atol=1e-4, check_dtype=False
    )


@needs_data
def test_the_shared_cases_of_labels(tmp_path):
    def read(case, table="labels.csv", **options):
        corpus = read_corpus(laid_out(case, tmp_path / case) / table, **options)
        assert not corpus.errors and not any(clip.missing for clip in corpus.clips)
        return corpus, pandas.read_csv(next((tmp_path / case).glob("right*.csv"), tmp_path / case / table))

    corpus, right = read("label-studio", scale=(1, 5))
    found = [
        (clip.name, int(r), 1 + 4 * v[0])
        for clip, own in zip(corpus.clips, corpus.ratings, strict=True)
        for r, v in own.items()
    ]
    assert found == list(right.itertuples(index=False))
    corpus, right = read("aggregate-rater", scale=(1, 7))
    np.testing.assert_allclose(1 + 6 * corpus.labels[:, 0], right.iloc[:, -1], atol=1e-3)
    corpus, right = read("non-neuroticism")
    np.testing.assert_allclose(corpus.with_traits(["neuroticism"]).labels[:, 0], right["neuroticism"])
    for corpus, right in (read("timedelta"), read("passage-headers", "table.csv", labelled=False)):
        np.testing.assert_allclose([clip.segments[0] for clip in corpus.clips], right[["start", "end"]])
    corpus, right = read("transcript-file", "table.csv", labelled=False)
    assert corpus.clips[0].transcript == right["transcript"][0]
    assert len(set(read("speaker-column", columns="person=IDSpeaker")[0].people)) == 12


def test_sliders_in_random_order_are_known_by_their_question_in_a_folder_of_raters(tmp_path):
    random = np.random.default_rng(0)
    values, questions = random.integers(101, size=(3, 4, 2)), ["<p>How outgoing?</p>", "How calm?"]
    for r, clips in enumerate(values.tolist()):
        trials = []
        for c, own in enumerate(clips):
            trials.append({"trial_type": "video-button-response", "stimulus": [f"{c}.mp4"], "response": c % 2})
            slider = {"trial_type": "html-slider-response"}
            trials += [slider | {"stimulus": questions[n], "response": own[n]} for n in random.permutation(2)]
        (tmp_path / f"{r}.json").write_text(json.dumps(trials))
    corpus = read_corpus(tmp_path, columns="extraversion=How outgoing?,neuroticism=-How calm?", scale=(0, 100))
    np.testing.assert_allclose(corpus.with_traits(TRAITS[::3]).labels, [0, 1] + [1, -1] * values.mean(0) / 100)
    buttons = {"columns": "hired=response_1", "traits": "hired"}
    assert "--order NO,YES" in read_corpus(tmp_path, **buttons).errors[0]
    assert read_corpus(tmp_path, order="1,0", **buttons).labels[:, 0].tolist() == [1, 0, 1, 0]
