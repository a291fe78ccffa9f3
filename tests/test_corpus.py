import datetime
import io
import json
import pickle
import unicodedata

import numpy as np
import openpyxl
import pandas
import pytest
from support import DATA, cli, needs_data, read_csv

from thinslice import InputError
from thinslice.corpus import limits
from thinslice.corpus.clips import Clip, Corpus
from thinslice.corpus.export import write_table
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.splits import plan_splits
from thinslice.corpus.unrated import clips_to_score

CLEAN = """file,person,openness,transcript
clips/José 1.mp4,007,0.25,"Ça va, très bien"
clips/-b.WAV,NA,0.5,
clips/c.mp4,7,,None
"""
SEMICOLONS = (
    "file;person;openness;transcript\nclips/José 1.mp4;007;0,25;Ça va, très bien\nclips/-b.WAV;NA;0,5;\n"
    "clips/c.mp4;7;;None\n"
)
VARIANTS = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": SEMICOLONS.encode("cp1252"),
    "separator line": ("sep=;\n" + SEMICOLONS).encode(),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "title and empty rows": (
        "Ratings, spring term\n\n" + CLEAN.replace("\nclips/c", "\n,,,\n\nclips/c") + ",,,\n"
    ).encode(),
    "case and spaces": CLEAN.replace("file,person,openness", " File , PERSON,Openness ")
    .replace(",0.5,", ", 0.5 ,")
    .encode(),
    "backslashes": CLEAN.replace("clips/", ".\\Clips\\").encode(),
    "no extensions": CLEAN.replace(".mp4", "").replace(".WAV", "").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "R's missing value": CLEAN.replace(",7,,", ",7,NA,").encode(),
    "a row of means": (CLEAN.replace("file,", "File name,") + "Mean,,0.375,\n").encode(),
    "full-width digits": CLEAN.replace("0.25", "０．２５").encode(),
    "repeated row": (CLEAN + "clips/-b.WAV,NA,0.5,\n").encode(),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("José 1.mp4", "-b.WAV", "c.mp4", "._c.mp4", ".hidden.mp4"):
        (tmp_path / "clips" / name).touch()
    return tmp_path


def read(folder, content, name="t.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(folder / name, **options)


def assert_is_the_clean_table(corpus, folder):
    assert corpus.errors == [] and corpus.warnings[-1].startswith("1 file without a label")
    assert [(clip.file, clip.person, clip.transcript, clip.missing) for clip in corpus.clips] == [
        (f"{folder}/clips/José 1.mp4", "007", "Ça va, très bien", ""),
        (f"{folder}/clips/-b.WAV", "NA", "", ""),
        (f"{folder}/clips/c.mp4", "7", "None", ""),
    ]
    np.testing.assert_array_equal(corpus.labels, [[0.25], [0.5], [np.nan]])


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it(folder, variant):
    assert_is_the_clean_table(read(folder, VARIANTS[variant]), folder)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet(folder, suffix):
    frame = pandas.read_csv(
        io.StringIO(CLEAN), dtype={"person": str}, keep_default_na=False, na_values={"openness": [""]}
    )
    frame.to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False, startrow=2, startcol=1)
    assert_is_the_clean_table(read_corpus(folder / f"t.{suffix}"), folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,openness\nclips/c.mp4,0,5\n", "row 2: there are more cells"),
        (
            'file,openness,transcript\nclips/c.mp4,0.5,"open\nclips/-b.WAV,0.2,x\n',
            "row 2: a quotation mark is not closed",
        ),
        ("file,openness,Openness\nclips/c.mp4,0.5,0.4\n", "'Openness' is there twice"),
        ("video,openness\nclips/c.mp4,0.5\n", "no header with a `file` column"),
        ("file,warmth\nclips/c.mp4,0.5\n", "--traits"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(folder, text, message):
    with pytest.raises(InputError, match=message):
        read(folder, text)


def test_merged_cells_stand_for_each_of_their_rows(folder):
    book = openpyxl.Workbook()
    for row in (["file", "person", "rater", "openness"], ["clips/c.mp4", 12, "a", 0.2], [None, None, "b", 0.4]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(folder / "t.xlsx")
    corpus = read_corpus(folder / "t.xlsx")
    assert (corpus.errors, corpus.clips[0].person, corpus.labels[0, 0]) == ([], "12", pytest.approx(0.3))


def test_a_time_that_excel_may_have_misread_is_refused_and_unused_parts_are_named(folder):
    def corpus(end):
        book = openpyxl.Workbook()
        for row in (
            ["file", "openness", "Stability", "start", "end"],
            ["clips/c.mp4", 0.2, 0.3, datetime.time(0, 1), end],
        ):
            book.active.append(row)
        book.create_sheet("Wave 2").append(["video", "openness"])
        book.save(folder / "t.xlsx")
        return read_corpus(folder / "t.xlsx")

    assert "row 2, column 'start': the spreadsheet holds 00:01:00" in corpus(datetime.time(0, 5)).errors[0]
    exact = corpus(datetime.time(0, 1, 30))
    assert (exact.errors, exact.clips[0].segments) == ([], ((60, 90),))
    assert all(words in " ".join(exact.warnings) for words in ("not used: Stability", "Wave 2"))


def test_check_lists_every_problem_at_once(folder):
    read(
        folder,
        "file,person,openness,extraversion,agreableness,start\nclips/c.mp4,a,0.5,0.3,1,\nclips/c.mp4,a,0.6,0.3,1,\n"
        'lost.mp4,b,4,0.3,1,\nclips/-b.WAV,c,high,0.3,1,"1,234"\n',
    )
    status, out, _ = cli("check", folder / "t.csv")
    assert status == 2
    for problem in (
        "row 3, column 'file': 'clips/c.mp4' is there twice",
        "row 4, column 'openness': 4 is off the scale",
        "row 5, column 'openness': 'high' is not a number",
        "row 5, column 'start': '1,234' may have a decimal comma",
        "'extraversion' is the same for every clip",
        "'agreableness' looks like 'agreeableness'",
        "Labels without a file, for 1 clip: lost.mp4",
        "without a label: clips/José 1.mp4",
        "Too few people",
    ):
        assert problem in out


def test_raters_are_averaged_on_the_users_scale(folder):
    text = "file,rater,Warmth,hexaco_openness\nclips/c.mp4,a,-4,0\nclips/c.mp4,b,0,\nclips/-b.WAV,a,4,2\n"
    corpus = read(folder, text, traits=["warmth"], scale=(-4, 4))
    np.testing.assert_allclose(corpus.labels, [[0.25, 0.5], [1, 0.75]])
    assert [(trait.column, trait.head) for trait in corpus.traits] == [
        ("Warmth", "other"),
        ("hexaco_openness", "hexaco"),
    ]
    _, out, _ = cli("check", folder / "t.csv", "--traits", "warmth", "--scale", "-4,4", "--json")
    assert json.loads(out)["traits"]["Warmth"]["mean"] == 1


def test_a_column_that_seems_to_name_people_is_not_ignored(folder):
    corpus = read(folder, "file,Speaker ID,openness\nclips/c.mp4,1,0.5\n")
    assert "--columns 'person=Speaker ID'" in corpus.errors[0] and not any(
        "column" in line.lower() for line in corpus.warnings
    )


def test_a_table_over_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="over the limit of 5"):
        read(folder, CLEAN)


def test_two_cells_that_span_a_huge_sheet_are_refused(folder):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD100000"] = "file", 1
    book.save(folder / "t.xlsx")
    with pytest.raises(InputError, match="over the limit"):
        read_corpus(folder / "t.xlsx")


def test_a_folder_is_scored_without_its_hidden_files(folder):
    assert [clip.name.rpartition("/")[2] for clip in clips_to_score([folder])] == ["-b.WAV", "José 1.mp4", "c.mp4"]


def test_text_stays_text_in_a_spreadsheet_and_a_path_stays_a_path(folder):
    rows = [{"file": "-b.WAV", "person": "=1+1", "transcript": "@SUM(A1)", "openness": -0.5}]
    for name in ("out.csv", "out.xlsx"):
        write_table(str(folder / "clips" / name), pandas.DataFrame(rows))
        (clip,) = read_corpus(folder / "clips" / name, scale=(-1, 1)).clips
        assert (clip.file, clip.person, clip.transcript) == (f"{folder}/clips/-b.WAV", "=1+1", "@SUM(A1)")
    assert list(read_csv(folder / "clips/out.csv")[0].values()) == ["./-b.WAV", "'=1+1", "'@SUM(A1)", "-0.5"]
    assert [cell.data_type for cell in openpyxl.load_workbook(folder / "clips/out.xlsx").active[2]] == list("sssn")


def people_corpus(names):
    clips = [Clip(f"{n}.mp4", f"{n}.mp4", person=name) for n, name in enumerate(names)]
    return Corpus("", clips, [], [{}] * len(clips), np.zeros((len(clips), 0)), {}, True)


@pytest.mark.parametrize("seed", range(20))
def test_splits_share_no_person_and_cover_every_clip(seed):
    random = np.random.default_rng(seed)
    people = [f"p{n}" for n in random.choice(10**6, random.integers(10, 80), replace=False)]
    corpus = people_corpus([*people, *random.choice([name.upper() for name in people], 100)])
    for folds in (0, 5):
        splits = plan_splits(corpus, folds)
        for split in splits:
            sides = [set(corpus.people[side]) for side in (split.train, split.validation, split.test)]
            assert sum(map(len, sides)) == len(people) and sides[0] and sides[1]
        tested = np.concatenate([split.test for split in splits])
        assert sorted(tested) == list(range(len(corpus.clips))) if folds else len(tested) >= 2


def test_splits_stay_put_as_the_corpus_grows():
    small, large = (plan_splits(people_corpus([f"p{n}" for n in range(size)]), 0)[0] for size in (60, 600))
    for side in ("train", "validation", "test"):
        assert list(getattr(small, side)) == [n for n in getattr(large, side) if n < 60]


def test_a_pickle_that_asks_for_code_is_refused(tmp_path):
    class Sly:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    (tmp_path / "annotation_training.pkl").write_bytes(pickle.dumps(Sly(), 2))
    with pytest.raises(InputError, match="labels do not need"):
        read_corpus(tmp_path)
    assert not (tmp_path / "made").exists()


@needs_data
def test_first_impressions_neuroticism_is_turned_round():
    folder, table = read_corpus(DATA / "first-impressions"), read_corpus(DATA / "portraits/clips.csv")
    labels = {
        clip.name.rpartition("/")[2]: (clip.person, row) for clip, row in zip(folder.clips, folder.labels, strict=True)
    }
    assert len(labels) == 8000
    for clip, row in zip(table.clips[::100], table.labels[::100], strict=True):
        person, own = labels[clip.name.removeprefix("videos/")]
        assert person == clip.person and own == pytest.approx(row, abs=1e-5)


@needs_data
def test_sspnet_as_distributed():
    corpus = read_corpus(DATA / "sspnet")
    assert (len(corpus.clips), len(set(corpus.people)), len(corpus.ratings[0])) == (640, 322, 11)
    assert corpus.errors == corpus.warnings == [] and list(corpus.groups) == ["gender", "status"]
