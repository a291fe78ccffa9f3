import numpy as np
import pandas
import pytest
from support import DATA, needs_data, read_csv, write_csv

import thinslice
from thinslice.corpus.reading import read_corpus

WORDS = ["Strongly disagree", "Disagree a little", "Neither agree nor disagree", "agree a little", "STRONGLY AGREE"]


def answers(count=12, items=10, prefix="Q", seed=0):
    random = np.random.default_rng(seed)
    return [
        {"file": f"{n // 2}.wav", "person": f"00{n // 2}", "rater": "ab"[n % 2], "site": "XY"[n // 2 % 2]}
        | {f"{prefix}{item + 1}": int(random.integers(1, 6)) for item in range(items)}
        for n in range(count)
    ]


def scored(source, questionnaire="bfi10"):
    return pandas.DataFrame(thinslice.score(source, questionnaire=questionnaire)["table"])


def test_the_output_trains_as_it_is(tmp_path):
    rows = answers()
    for row in rows:
        (tmp_path / row["file"]).touch()
    (tmp_path / "elsewhere").mkdir()
    thinslice.score(write_csv(tmp_path / "a.csv", rows), questionnaire="BFI-10", out=tmp_path / "elsewhere/labels.csv")
    corpus = read_corpus(tmp_path / "elsewhere/labels.csv")
    assert corpus.errors == corpus.warnings == [] and list(corpus.groups) == ["site"]
    assert (corpus.clips[0].person, list(corpus.ratings[0])) == ("000", ["a", "b"])
    assert corpus.labels[0, 0] == pytest.approx(np.mean([(row["Q6"] - row["Q1"] + 4) / 8 for row in rows[:2]]))


@pytest.mark.parametrize(
    "header", ["Item#{:02}", "BFI10_{}", "{}. I see this person as 1 of a kind", "Q3_{}", "bfi {} (rev)"]
)
@pytest.mark.parametrize("form", [str, lambda value: WORDS[value - 1], lambda value: f"{value} - {WORDS[value - 1]}"])
def test_items_are_matched_by_header_and_answers_may_be_words(tmp_path, header, form):
    rows = answers()
    other = [
        {"file": row["file"], "Rater ID": row["rater"]}
        | {header.format(item): form(row[f"Q{item}"]) for item in range(10, 0, -1)}
        for row in rows
    ]
    clean, varied = scored(write_csv(tmp_path / "a.csv", rows)), scored(write_csv(tmp_path / "b.csv", other))
    pandas.testing.assert_frame_equal(varied.iloc[:, -5:], clean.iloc[:, -5:])


def test_raters_as_rows_sheets_or_files_agree(tmp_path):
    frame = pandas.DataFrame(answers())
    (tmp_path / "raters").mkdir()
    with pandas.ExcelWriter(tmp_path / "a.xlsx") as book:
        pandas.DataFrame({"Read me": ["One sheet for each rater"]}).to_excel(book, sheet_name="Notes")
        for rater, own in frame.groupby("rater"):
            own.drop(columns="rater").to_excel(book, sheet_name=rater, index=False)
            own.drop(columns="rater").to_csv(tmp_path / "raters" / f"{rater}.csv", index=False)
    results = [
        thinslice.score(source, questionnaire="bfi10")
        for source in (write_csv(tmp_path / "a.csv", answers()), tmp_path / "a.xlsx", tmp_path / "raters")
    ]
    for result in results:
        assert (result["clips"], result["raters"]) == (6, 2)
        assert result["traits"]["openness"]["ICC_all_raters"] == pytest.approx(
            results[0]["traits"]["openness"]["ICC_all_raters"]
        )


def test_a_qualtrics_export_with_a_row_of_means(tmp_path):
    rows = [{"StartDate": "2026-01-05"} | row for row in answers()]
    wording, ids = (
        dict.fromkeys(rows[0], "How much?") | {"StartDate": "Start Date"},
        dict.fromkeys(rows[0], '{"ImportId":"x"}'),
    )
    export = write_csv(tmp_path / "b.csv", [wording, ids, *rows, dict.fromkeys(rows[0], 3.2) | {"file": "Mean"}])
    pandas.testing.assert_frame_equal(scored(export), scored(write_csv(tmp_path / "a.csv", rows)))


def test_two_questionnaires_in_one_table(tmp_path):
    rows = [
        first | second
        for first, second in zip(answers(items=50, prefix="ipip_"), answers(items=60, prefix="hex_"), strict=True)
    ]
    table = write_csv(tmp_path / "a.csv", rows)
    both = scored(table, "ipip50,hexaco60")
    assert both.shape == (12, 4 + 11)
    pandas.testing.assert_series_equal(
        both["neuroticism"], scored(write_csv(tmp_path / "b.csv", answers(items=50)), "ipip50")["neuroticism"]
    )
    with pytest.raises(thinslice.InputError, match="has 10 items, but the columns ipip_1 to ipip_50 are 50"):
        scored(table, "bfi10")


def test_an_anxious_respondent_is_high_in_neuroticism(tmp_path):
    row = {f"Q{item}": 3 for item in range(1, 51)} | {f"Q{item}": 5 for item in range(4, 51, 5)} | {"Q9": 1, "Q19": 1}
    assert scored(write_csv(tmp_path / "a.csv", [row]), "ipip50")["neuroticism"][0] == 1


def test_an_own_key_missing_answers_and_an_item_against_its_scale(tmp_path):
    (tmp_path / "key.yaml").write_text(
        "low: 0\nhigh: 6\nwords: {never: 0}\ntraits:\n  warmth: [kind, -cold, gentle, harsh]\n"
    )
    rows = [{"Kind": v, "Cold": 6 - v, "Gentle": v, "Harsh": 6 - v} for v in range(7)]
    rows += [
        {"Kind": "Never", "Cold": 6, "Gentle": "", "Harsh": 3},
        {"Kind": 1, "Cold": "", "Gentle": "NA", "Harsh": ""},
    ]
    result = thinslice.score(write_csv(tmp_path / "a.csv", rows), questionnaire=str(tmp_path / "key.yaml"))
    assert result["traits"]["warmth"]["against_scale"] == ["Harsh"] and result["traits"]["warmth"]["unscored"] == 1
    assert result["table"][-2]["warmth"] == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"Q4": 9}, "row 2, column 'Q4': 9 is off the scale"),
        (lambda row: row | {"Q4": "perhaps"}, "neither a number nor a word"),
        (
            lambda row: {key: value for key, value in row.items() if key != "Q7"},
            "no column for these items of bfi10: 7",
        ),
        (lambda row: {key: value - 1 if key[0] == "Q" else value for key, value in row.items()}, "from 0 to 4"),
        (
            lambda row: {key: value - (row["rater"] == "b") if key[0] == "Q" else value for key, value in row.items()},
            "of b seem",
        ),
        (lambda row: row | {"rater": "a"}, "row 3: 0.wav is rated in a.csv, row 2 too"),
        (lambda row: row | {"file": "" if row["rater"] == "b" else row["file"]}, "row 3: it names no `file`"),
    ],
)
def test_bad_answers_are_named(tmp_path, change, message):
    with pytest.raises(thinslice.InputError, match=message):
        scored(write_csv(tmp_path / "a.csv", list(map(change, answers()))))


def test_the_answers_are_never_overwritten(tmp_path):
    table = write_csv(tmp_path / "a.csv", answers())
    with pytest.raises(thinslice.InputError, match="is an input"):
        thinslice.score(table, questionnaire="bfi10", out=table)
    assert "Q1" in read_csv(table)[0]


@needs_data
def test_every_sspnet_score_is_reproduced(tmp_path):
    thinslice.score(DATA / "sspnet/BFI_Item_Answers", questionnaire="bfi10", out=tmp_path / "labels.csv")
    published = read_corpus(DATA / "sspnet")
    ours = read_corpus(tmp_path / "labels.csv").with_traits([trait.name for trait in published.traits])
    assert [(clip.file, clip.person) for clip in ours.clips] == [(clip.file, clip.person) for clip in published.clips]
    np.testing.assert_allclose(*([list(given.values()) for given in corpus.ratings] for corpus in (ours, published)))


@needs_data
@pytest.mark.parametrize(("name", "lowest", "highest"), [("ipip50", 0.79, 0.89), ("hexaco60", 0.76, 0.85)])
def test_published_alphas(name, lowest, highest):
    alphas = [
        trait["alpha"]
        for trait in thinslice.score(DATA / f"questionnaires/{name}.csv", questionnaire=name)["traits"].values()
    ]
    assert (round(min(alphas), 2), round(max(alphas), 2)) == (lowest, highest)
