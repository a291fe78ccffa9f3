"""Yes or no, ordered words, pairs, people, raters who differ, transcripts and times. All tables are generated."""

import re
import shlex

import numpy as np
import pandas
import pytest
from simulation import simulated
from support import DATA, cli, needs_data, write_csv

import thinslice
from thinslice import InputError
from thinslice.analysis.binary import classification
from thinslice.config.questionnaire import load_questionnaire
from thinslice.corpus.clips import Trait
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.unrated import clips_to_score
from thinslice.reports.report import Context, write_report


def read(folder, rows, **options):
    return read_corpus(write_csv(folder / "t.csv", rows), **options)


def column(cells, title="hired"):
    return [{"file": f"{n}.wav", "person": n, title: cell} for n, cell in enumerate(cells)]


@pytest.mark.parametrize("cells", [("No", "YES"), ("false", "True"), ("0", "1.0"), ("n", "y"), ("2 - no", "1 - yes")])
def test_yes_or_no_beside_a_scale(tmp_path, cells):
    rows = [row | {"openness": n + 1} for n, row in enumerate(column([*cells, "NA", cells[1]]))]
    corpus = read(tmp_path, rows, traits="hired", scale=(1, 5))
    assert corpus.traits == [Trait("hired", "hired", binary=True), Trait("openness", "openness", 1, 5)]
    np.testing.assert_array_equal(corpus.labels[:, 0], [0, 1, np.nan, 1])


def test_words_take_their_order_from_the_user_and_classes_are_refused(tmp_path):
    rows = column(["Low", "high", "very high", "low", "?"], "interview")
    assert "--order LOWEST,...,HIGHEST. Classes without" in read(tmp_path, rows).errors[0]
    assert "'?' is none of low, medium" in read(tmp_path, rows, order="low,medium,high,very high").errors[0]
    corpus = read(tmp_path, rows, order=["no,yes", "low,medium,high,very high"], missing="?")
    np.testing.assert_allclose(corpus.traits[0].on_scale(corpus.labels[:, 0]), [1, 3, 4, 1, np.nan])
    assert read(tmp_path, column([1, 2, 2]), traits="hired", order="2,1").labels.tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_are_calibrated_and_auc_is_scikit_learns(tmp_path, seed):
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    held = simulated(seed, people=500, traits=2)
    held.corpus.labels[:, 0] = labels = held.corpus.labels[:, 0] > 0.58
    held.corpus.traits[0], held.means[:, 0] = Trait("hired", "hired", binary=True), labels.mean()
    held.scores[:] = held.scores.round(2)
    held.cross_calibrate([held.corpus.labels])
    result, probabilities = write_report(str(tmp_path), held, Context("", {})), held.calibrated[:, 0]
    for part in np.array_split(np.argsort(probabilities), 4):
        assert probabilities[part].mean() == pytest.approx(labels[part].mean(), abs=0.05)
    figures, table = result["metrics"]["hired"], pandas.read_csv(tmp_path / "predictions.csv")
    assert figures["AUC"] == pytest.approx(roc_auc_score(labels, held.scores[:, 0]))
    assert figures["balanced accuracy"] == pytest.approx(balanced_accuracy_score(labels, probabilities > labels.mean()))
    assert (
        table["hired_low"].isna().all()
        and table["t1_low"].notna().all()
        and np.allclose(table["hired"], probabilities, atol=1e-5)
    )
    assert re.search(r"AUC is 0.9.* better than the 0\.\d+ of always", " ".join(result["verdict"]))
    assert np.isnan(classification(*[np.ones(3)] * 4, np.arange(3))["AUC"].value)


def compared(truth, random, each=30, noise=0.1):
    pairs = np.array([random.choice(len(truth), 2, replace=False) for _ in range(each * len(truth) // 2)])
    lead = truth[pairs[:, 0]] - truth[pairs[:, 1]] + random.logistic(0, noise, len(pairs))
    return zip(pairs.tolist(), np.digitize(-lead, [-0.3 * noise, 0.3 * noise]).tolist(), strict=True)


FORMS = {  # each takes the two files, and 0, 1 or 2 for the first's win, a tie and the second's
    "names": (lambda a, b, o: {"file_a": a, "file_b": b, "Extraversion": (a, "tie", b[6:])[o]}, {}),
    "sides": (lambda a, b, o: {"video_right": b, "video_left": a, "extraversion": ("Left", "equal", "right")[o]}, {}),
    "long": (lambda a, b, o: {"file1": a, "file2": b, "trait": "extraversion", "winner": ("1", "same", "2")[o]}, {}),
    "codes": (lambda a, b, o: {"file": a, "opponent": b, "extraversion": (1, 0.5, 0)[o]}, {"outcomes": "1,0.5,0"}),
    "named": (
        lambda a, b, o: {"x": a, "y": b, "Pick": "XTY"[o]},
        {"columns": "first=x,second=y,choice=Pick", "traits": "extraversion", "outcomes": "x,t,y"},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_pairs_gives_the_same_labels(tmp_path, form):
    def scored(form):
        truth = (random := np.random.default_rng(0)).random(20)
        rows = [FORMS[form][0](f"clips/{a}.wav", f"clips/{b}.wav", o) for (a, b), o in compared(truth, random)]
        result = thinslice.score(write_csv(tmp_path / "t.csv", rows), **FORMS[form][1])
        labels = {row["file"]: list(row.values())[-1] for row in result["table"]}
        return truth, [labels[f"{tmp_path}/clips/{n}.wav"] for n in range(20)], *result["traits"].values()

    truth, labels, agreement = scored(form)
    assert sorted(read_corpus(tmp_path / "t.csv", **FORMS[form][1]).labels[:, 0]) == sorted(labels)
    np.testing.assert_allclose(labels, scored("names")[1], atol=1e-4)
    assert np.corrcoef(truth, labels)[0, 1] > 0.95 and 0.85 < agreement["split_half"] < 1 and agreement["ties"] > 10


def test_pairs_are_never_read_as_plain_ratings_or_across_a_gap(tmp_path):
    rows = [{"file": f"{n}.wav", "person": n, "opponent": f"{(n + 1) % 9}.wav", "openness": n % 2} for n in range(9)]
    with pytest.raises(InputError, match="--outcomes"):
        read(tmp_path, rows)
    assert [clip.person for clip in read(tmp_path, rows, outcomes="1,0").clips] == list("012345678")
    with pytest.raises(InputError, match="2 sets that are never compared"):
        read(tmp_path, rows[:3] + rows[4:7], outcomes="1,0")
    wins = [{"winner": f"{a}.wav", "loser": f"{b}.wav"} for a, b in ((0, 1), (1, 2), (0, 2))]
    assert read(tmp_path, wins, traits="warmth").labels[:, 0] == pytest.approx([1, 0.5, 0], abs=1e-4)


def test_random_choices_are_not_reliable():
    random = np.random.default_rng(0)
    rows = [FORMS["names"][0](f"clips/{a}.wav", f"clips/{b}.wav", o) for (a, b), o in compared(np.zeros(100), random)]
    assert thinslice.score(pandas.DataFrame(rows))["traits"]["Extraversion"]["split_half"] < 0.3


@needs_data
def test_bradley_terry_recovers_sspnets_labels():
    corpus, random = read_corpus(DATA / "sspnet"), np.random.default_rng(0)
    ratings, rows = np.array([list(given.values()) for given in corpus.ratings]), []
    for rater in random.integers(11, size=32_000):  # each clip is in 100 pairs, judged by one real rater's scores
        a, b = random.choice(640, 2, replace=False)
        outcomes = (("tie", "first", "second")[int(own)] for own in np.sign(ratings[a, rater] - ratings[b, rater]))
        rows.append(
            {"file_a": f"{a}.wav", "file_b": f"{b}.wav"}
            | dict(zip((t.name for t in corpus.traits), outcomes, strict=True))
        )
    found = read_corpus(pandas.DataFrame(rows))
    labels = found.labels[np.argsort([int(clip.name[:-4]) for clip in found.clips])]
    r = [np.corrcoef(own, rated)[0, 1] for own, rated in zip(labels.T, corpus.labels.T, strict=True)]
    assert min(r) > 0.85


def test_people_bring_groups_numbers_and_self_reports_but_no_labels(tmp_path):
    rows = [{"file": f"{n}.wav", "person": f"P{n // 2}", "extraversion": n / 40} for n in range(40)]
    people = [
        {"ID": f"p{n}", "Sex": "FM"[n % 2], "age": 20 + n if n else -99, "Extraversion": n, "openness": n % 5}
        | {"Emotional Stability": n}
        for n in range(19)
    ]
    options = {"people": write_csv(tmp_path / "people.csv", people), "missing": "-99"}
    with pytest.raises(InputError, match="--columns person=TITLE"):
        read(tmp_path, rows, **options)
    corpus = read(tmp_path, rows, columns="person=ID", **options)
    assert [trait.name for trait in corpus.traits] == ["extraversion"] and corpus.labels[3, 0] == 3 / 40
    assert list(corpus.groups) == ["Sex"] and "has no row for 1 person: P19" in corpus.warnings[0]
    assert {name: own[4] for name, own in corpus.covariates.items()} == {
        "age": 22, "self_extraversion": 2, "self_openness": 2, "self_neuroticism": -2,
    }  # fmt: skip
    assert np.isnan(corpus.covariates["age"][[0, 39]]).all()
    with pytest.raises(InputError, match="differ"):
        read(tmp_path, rows, columns="person=ID", people=pandas.DataFrame([*people, people[1] | {"age": 1}]))


def test_ratings_without_people_are_joined_by_file(tmp_path):
    rows = [{"file": f"{n}.wav", "openness": n / 9} for n in range(4)]
    people = write_csv(tmp_path / "p.csv", [{"file": f"./{n}.wav", "person": n // 2} for n in range(4)])
    assert [clip.person for clip in read(tmp_path, rows, people=people).clips] == list("0011")


def panel(seed, spread, each=3, raters=20, clips=200, sorted_out=False):
    """`sorted_out` gives each rater neighbours in the true order, as when a site has raters of its own."""
    random = np.random.default_rng(seed)
    truth, offsets = np.sort(random.normal(0.5, 0.08, clips)), random.normal(0, spread, raters)
    chosen = (
        n * (raters - each) // clips + np.arange(each) if sorted_out else random.choice(raters, each, False)
        for n in range(clips)
    )
    rows = [
        {
            "file": f"{n}.wav",
            "rater": f"r{r}",
            "openness": np.clip(truth[n] + offsets[r] + random.normal(0, 0.08), 0, 1),
        }
        for n, own in enumerate(chosen)
        for r in own
    ]
    return pandas.DataFrame(rows), truth


@pytest.mark.parametrize("seed", range(4))
def test_offsets_are_removed_where_that_helps_and_nowhere_else(seed):
    def errors(*arguments, **options):
        table, truth = panel(seed, *arguments, **options)
        return [(read_corpus(table, keep_offsets=keep).labels[:, 0] - truth).std() for keep in (False, True)]

    removed, kept = errors(0.08)
    assert removed < 0.9 * kept
    for harmless in (errors(0.0), errors(0.0, sorted_out=True), errors(0.08, each=20), errors(0.08, each=1)):
        assert harmless[0] == harmless[1]


def test_doubtful_raters_are_named_and_the_advice_leaves_them_out(tmp_path):
    table, _ = panel(0, 0, each=6, raters=6, clips=60)
    assert not any("rater" in line for line in read_corpus(table).warnings)
    table.loc[table["rater"] == "r0", "openness"] = 0.5
    table.loc[table["rater"] == "r1", "openness"] = 1 - table["openness"]
    table.to_csv(tmp_path / "t.csv", index=False)
    advice = re.findall(
        r"gave (the same|ratings that run).* (--without-raters .*)", cli("check", tmp_path / "t.csv")[1]
    )
    assert [option for _, option in advice] == ["--without-raters r0", "--without-raters r1"]
    out = cli("check", tmp_path / "t.csv", *(word for _, option in advice for word in option.split()))[1]
    assert "4 raters" in out and "the rater 'r0', as you asked" in out
    with pytest.raises(InputError, match="no rater is called 'r9'"):
        read_corpus(table, without_raters="r9")


@pytest.mark.parametrize(
    "cells",
    [
        {"start": "0 days 00:01:02.500000", "end": "0 days 00:01:04"},
        {"start": "P0DT0H1M2.5S", "end": "PT1M4S"},
        {"start": "00:01:02,500", "end": "00:01:04,000"},
        {"Begin Time - msec": 62500, "End Time - msec": 64000, "Duration - msec": 1500},
        {"Begin Time - hh:mm:ss.ms": "00:01:02.500", "End Time - hh:mm:ss.ms": "00:01:04.000"},
        {"onset": 62.5, "offset": 64},
        {"onset_ms": 62500, "duration_ms": 1500},
        {"start": 62.5, "Duration": 1.5},
        {"when?": "1:02.5-1:04"},
    ],
)
def test_a_passage_is_read_as_it_is_or_with_the_option_that_its_refusal_names(tmp_path, cells):
    errors = read(tmp_path, [{"file": "a.wav", **cells}], labelled=False).errors
    columns = shlex.split(errors[0].partition("--columns")[2].partition(" and if")[0])[0] if errors else None
    assert clips_to_score(tmp_path / "t.csv", columns=columns)[0].segments == ((62.5, 64),)


CUES = [
    (0, "Ida Lee", "Tell me."),
    (2, "Ada Quill", "I paint: on weekends, and I love the opera."),
    (9, "Ida Lee", "Thanks."),
]
TRANSCRIPTS = {
    "vtt": "WEBVTT\n\nNOTE private\n\n"
    + "".join(f"00:0{t}.000 --> 00:0{t}.900\n<v {w}><i>{s}</i>\n\n" for t, w, s in CUES),
    "srt": "".join(f"{t + 1}\r\n00:00:0{t},000 --> 00:00:0{t},900\r\n{w}: {s}\r\n\r\n" for t, w, s in CUES),
    "txt": "".join(f"{w}: {s}\n" for _, w, s in CUES),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", TRANSCRIPTS)
def test_a_transcript_file_gives_the_rated_persons_words(tmp_path, suffix, encoding):
    (tmp_path / f"a long call with Ada.{suffix}").write_bytes(TRANSCRIPTS[suffix].encode(encoding))

    def words(**cells):
        row = {"file": "a.wav", "transcript": f"A long call with Ada.{suffix}"} | cells
        return clips_to_score(write_csv(tmp_path / "t.csv", [row]))[0].transcript

    assert (words(), words(person="ida lee")) == (CUES[1][2], "Tell me. Thanks.")
    if suffix == "txt":
        (tmp_path / "b.txt").write_text("My aim: to paint.\nThat is all.")
        assert words(transcript="b.txt") == "My aim: to paint. That is all."
    else:
        assert (words(speaks_at=0.5), words(start=8, end=10)) == ("Tell me. Thanks.", "Thanks.")


@pytest.mark.parametrize(
    ("name", "items", "reversed_items"), [("bfi44", 44, 16), ("bfi2", 60, 30), ("TIPI", 10, 5), ("Mini-IPIP", 20, 11)]
)
@pytest.mark.parametrize("scale", [(1, 5), (1, 7), (0, 100)])
def test_every_key_has_each_item_once_and_works_on_any_scale(name, items, reversed_items, scale):
    key = load_questionnaire(name)
    keyed = dict(pair for trait in key.traits for pair in key.items(trait))
    assert sorted(map(int, keyed)) == list(range(1, items + 1)) and sum(keyed.values()) == reversed_items
    row = {f"Q{item}": scale[not turned] for item, turned in keyed.items()}
    assert set(thinslice.score(pandas.DataFrame([row]), questionnaire=name, scale=scale)["table"][0].values()) == {1}


def test_answers_on_a_shorter_scale_than_the_keys_are_refused():
    answers = pandas.DataFrame(
        np.random.default_rng(0).integers(1, 6, (4, 10)), columns=[f"Q{n + 1}" for n in range(10)]
    )
    with pytest.raises(InputError, match="highest 2 points.*--scale"):
        thinslice.score(answers, questionnaire="tipi")
    assert thinslice.score(answers, questionnaire="tipi", scale=(1, 5))["rows"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "persn=Who"}, "Did you mean 'person'"),
        ({"columns": "person=Whom"}, "no column 'Whom'"),
        ({"items": "a"}, "--questionnaire"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, [{"file": "a.wav", "Who": "x", "openness": 0.5}], **options)


@pytest.mark.parametrize(
    ("ends", "order"),
    [(("Very low", "Very high"), None), (("Stimme nicht zu", "Stimme voll zu"), None), (("Ei", "Kyllä"), "Ei,Kyllä")],
)
@pytest.mark.parametrize("codes", [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]])
def test_the_words_at_a_scales_ends_decide_its_direction(tmp_path, ends, order, codes):
    cells = [f"{codes[0]} - {ends[0]}", *codes[1:4], f"{codes[4]} - {ends[1]}"]
    (tmp_path / "key.yaml").write_text("traits: {openness: [Answer]}")
    for title, options in (("openness", {"scale": (1, 5)}), ("Answer", {"questionnaire": str(tmp_path / "key.yaml")})):
        assert read(tmp_path, column(cells, title), order=order, **options).labels[:, 0].tolist() == [
            0,
            0.25,
            0.5,
            0.75,
            1,
        ]
        if order:
            with pytest.raises(InputError, match="--order LOWEST,HIGHEST"):
                read(tmp_path, column(cells, title), **options).validate()


def test_codes_with_a_gap_and_two_codes_are_sent_to_order(tmp_path):
    codes = np.random.default_rng(0).integers(5, size=(40, 10))
    answers = pandas.DataFrame(np.array([1, 2, 3, 4, 6])[codes], columns=[f"Q{n + 1}" for n in range(10)])
    with pytest.raises(InputError, match="is a 5.*--order"):
        thinslice.score(answers, questionnaire="bfi10", scale=(1, 6))
    table = thinslice.score(answers, questionnaire="bfi10", order="1,2,3,4,6")["table"]
    np.testing.assert_allclose([row["extraversion"] for row in table], (4 - codes[:, 0] + codes[:, 5]) / 8)
    assert "--order NO,YES" in read(tmp_path, column([1, 2, 2]), traits="hired").errors[0]


def test_a_trait_that_is_turned_round_is_so_in_pairs_too(tmp_path):
    rows = [{"file_a": f"{a}.wav", "file_b": f"{b}.wav", "Emotional Stability": "first"} for a, b in ("01", "12", "02")]
    assert read(tmp_path, rows).labels[:, 0] == pytest.approx([0, 0.5, 1], abs=1e-4)


def test_durations_as_pandas_saves_them_in_a_workbook_and_in_json(tmp_path):
    frame = pandas.DataFrame([{"file": "a.wav", "start": pandas.Timedelta("2s"), "end": pandas.Timedelta("15.5s")}])
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    (tmp_path / "t.json").write_text('[{"file": "a.wav", "start": 2000, "end": 15500}]')
    with pytest.raises(InputError, match="--time-unit ms"):
        clips_to_score(tmp_path / "t.json")
    clips = [*clips_to_score(tmp_path / "t.xlsx"), *clips_to_score(tmp_path / "t.json", time_unit="ms")]
    assert [clip.segments for clip in clips] == [((2, 15.5),)] * 2
