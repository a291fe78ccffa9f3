"""Answers as survey tools export them give the right labels, or a refusal with its cause. All answers are generated."""

import numpy as np
import pandas
import pytest
from support import write_csv

import thinslice
from thinslice import InputError

TRAITS = ["extraversion", "agreeableness", "conscientiousness", "neuroticism", "openness"]
REVERSED = (1, 3, 4, 5, 7)
SCALES = [
    ["Strongly disagree", "Disagree", "Agree", "Strongly agree"],
    ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"],
    ["Disagree", "Somewhat disagree", "Neither agree nor disagree", "Somewhat agree", "Agree"],
    ["Very inaccurate", "Moderately inaccurate", "Neither accurate nor inaccurate", "Moderately accurate",
     "Very accurate"],
    ["Strongly disagree", "Disagree", "Slightly disagree", "Slightly agree", "Agree", "Strongly agree"],
    ["Strongly disagree", "Disagree", "Somewhat disagree", "Neutral", "Somewhat agree", "Agree", "Strongly agree"],
    ["Disagree strongly", "Disagree moderately", "Disagree a little", "Neither agree nor disagree", "Agree a little",
     "Agree moderately", "Agree strongly"],
]  # fmt: skip


def generated(rows=60, points=5, seed=0):
    """Raw BFI-10 answers from 0 to `points` - 1, and their labels."""
    random = np.random.default_rng(seed)
    traits = np.tile(random.uniform(0, 1, (rows, 5)), 2) + random.normal(0, 0.15, (rows, 10))
    keyed = np.floor(points * traits).clip(0, points - 1).astype(int)
    raw = np.where(np.isin(np.arange(1, 11), REVERSED), points - 1 - keyed, keyed)
    return raw, (keyed[:, :5] + keyed[:, 5:]) / (2 * points - 2)


def table(path, raw, cell=lambda value: value + 1, header="Q{}".format, extra=lambda n: {}):
    rows = [
        {"file": f"{n // 2}.wav", "rater": "ab"[n % 2], **extra(n)}
        | {header(item): cell(value) for item, value in enumerate(answers, 1)}
        for n, answers in enumerate(raw)
    ]
    return write_csv(path / "answers.csv", rows)


def labels(source, questionnaire="bfi10", **options):
    result = thinslice.score(source, questionnaire=questionnaire, **options)
    return pandas.DataFrame(result["table"])[TRAITS].to_numpy(), " ".join(result["notes"])


@pytest.mark.parametrize("words", SCALES, ids=lambda words: f"{len(words)} points, {words[1]}")
@pytest.mark.parametrize("form", ["{word}", "{up} - {word}", "{down} - {word}", "{word} ({zero})"])
def test_words_decide_the_scale_and_its_direction(tmp_path, words, form):
    raw, right = generated(points=len(words))

    def cell(value):
        return form.format(word=words[value], up=value + 1, down=len(words) - value, zero=value)

    found, notes = labels(table(tmp_path, raw, cell))
    np.testing.assert_allclose(found, right)
    assert bool(notes) == (len(words) != 5 or "down" in form or "zero" in form)


def test_labelled_ends_turn_the_numbers_between_them_round(tmp_path):
    raw, right = generated()
    cells = ["5 - Strongly disagree", "4", "3", "2", "1 - Strongly agree"]
    np.testing.assert_allclose(labels(table(tmp_path, raw, cells.__getitem__))[0], right)
    with pytest.raises(InputError, match="cannot be placed"):
        labels(table(tmp_path, raw, ["0", "1", "2", "3", "4 - Strongly agree"].__getitem__))
    for first, points in ((0, 5), (1, 7)):
        (raw, right), cells = generated(points=points), list(range(first, first + points))
        cells[0], cells[-1] = f"{cells[0]} - Strongly disagree", f"{cells[-1]} - Strongly agree"
        np.testing.assert_allclose(labels(table(tmp_path, raw, cells.__getitem__))[0], right)


@pytest.mark.parametrize("mark", ["r", "_R", " (reversed)", "_rec"])
def test_items_marked_as_reversed_are_judged_by_their_answers_or_refused(tmp_path, mark):
    raw, right = generated()
    recoded = np.where(np.isin(np.arange(1, 11), REVERSED), 4 - raw, raw)

    def header(item):
        return f"BFI{item}{mark * (item in REVERSED)}"

    for answers, said in ((raw, "raw"), (recoded, "recoded")):
        np.testing.assert_allclose(labels(table(tmp_path, answers[:4], header=header), reversed=said)[0], right[:4])
        np.testing.assert_allclose(labels(table(tmp_path, answers, header=header))[0], right)
        with pytest.raises(InputError, match="marked as reversed"):
            labels(table(tmp_path, answers[:4], header=header))
    with pytest.raises(InputError, match="go with the others"):
        labels(table(tmp_path, recoded))
    both = table(tmp_path, raw, header="BFI{}".format, extra=lambda n: {header(1): recoded[n, 0] + 1})
    np.testing.assert_allclose(labels(both)[0], right)


def test_one_zero_and_no_five_is_refused(tmp_path):
    raw = np.clip(generated(4)[0], 1, 3)
    raw[0, 0] = 0
    with pytest.raises(InputError, match="seem to run from 0 to 4"):
        labels(table(tmp_path, raw, int))


def test_a_prefix_never_drops_columns_and_a_range_names_the_items(tmp_path):
    raw, right = generated()
    source = table(tmp_path, raw, header=lambda item: f"Q{item + 1}", extra=lambda n: {"Q1": 1})
    for questionnaire in ("bfi10", "bfi10:q"):
        with pytest.raises(InputError, match="q1 to q11 are 11.*bfi10:FIRST-LAST"):
            labels(source, questionnaire)
    np.testing.assert_allclose(labels(source, "bfi10:Q2-Q11")[0], right)
    with pytest.raises(InputError, match="is 11 columns"):
        labels(source, "bfi10:Q1-Q11")
    with pytest.raises(InputError, match="needs a key of its own") as refusal:
        labels(source, "neo60")
    assert "Did you mean" not in str(refusal.value)


@pytest.mark.parametrize(
    "marks",
    [
        {"StartDate": ("", ""), "Status": ("0", "1")},
        {"StartDate": ("", ""), "Status": ("IP Address", "Survey Preview")},
        {"ResponseId": ("", ""), "Status": ("IP-Adresse", "Vorschau"), "DistributionChannel": ("anonymous", "preview")},
        {"AssignmentStatus": ("Approved", "Rejected")},
    ],
)
def test_previews_and_rejected_work_are_left_out_and_named(tmp_path, marks):
    raw, right = generated()
    found, notes = labels(table(tmp_path, raw, extra=lambda n: {name: pair[n == 3] for name, pair in marks.items()}))
    np.testing.assert_allclose(found, np.delete(right, 3, 0))
    assert "Left out of answers.csv, row 5" in notes


def test_a_url_finds_its_local_copy_and_is_never_fetched(tmp_path):
    source = table(tmp_path, generated(2)[0], extra=lambda n: {"file": "https://media.example.org/b/a%201.wav?v=2"})
    with pytest.raises(InputError, match="never fetched, and no file"):
        labels(source)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a 1.wav").touch()
    assert thinslice.score(source, questionnaire="bfi10")["table"][0]["file"] == f"{tmp_path}/b/a 1.wav"


def test_a_raters_name_in_another_case_is_the_same_rater(tmp_path):
    source = table(tmp_path, generated(4)[0], extra=lambda n: {"rater": ["Maria", "Jo", "maria", "JO"][n]})
    assert thinslice.score(source, questionnaire="bfi10")["raters"] == 2
