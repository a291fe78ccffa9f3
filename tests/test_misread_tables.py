"""Tables and folders that could be misread give the right clips, or a refusal with its cause."""

import io
import os
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, read_csv, write_csv

from thinslice import InputError
from thinslice.corpus.export import write_table
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.unrated import clips_to_score
from thinslice.store.hashes import try_hash


def read(folder, rows, **options):
    return read_corpus(write_csv(folder / "t.csv", rows), **options)


def rated(**raters):
    """Twelve clips with three raters, and more raters whose ratings follow from those three's."""
    given = np.random.default_rng(0).integers(1, 8, (12, 3))
    rows = [
        {"file": f"{n}.wav", "person": n, "rater": rater, "interview": value}
        for n, own in enumerate(given)
        for rater, value in [*zip("abc", own, strict=True), *((name, rate(own)) for name, rate in raters.items())]
    ]
    return rows, (given.mean(1, keepdims=True) - 1) / 6


@pytest.mark.parametrize(
    "names", [["AGGR"], ["Mean rating"], ["avg", "SD"], ["Std. Deviation"], ["Mean", "StDev.S", "SEM"]]
)
def test_an_aggregate_is_no_rater(tmp_path, names):
    rows, right = rated(**dict.fromkeys(names, lambda own: 3.2))
    corpus = read(tmp_path, rows, scale=(1, 7))
    np.testing.assert_allclose(corpus.labels, right)
    assert f"'{names[0]}' is an aggregate" in corpus.warnings[0] and not corpus.errors


def test_an_aggregate_of_any_name_is_refused_and_a_real_rater_is_not(tmp_path):
    for rate in (np.median, lambda own: own.mean().round(2), lambda own: (0.9 * own.mean() + 0.33).round(1)):
        assert "'Z' seems to be an aggregate" in read(tmp_path, rated(Z=rate)[0], scale=(1, 7)).errors[0]
    corpus = read(tmp_path, rated(SD=lambda own: min(7, own[0] + 0.5))[0], scale=(1, 7))
    assert not corpus.errors and len(corpus.ratings[0]) == 4
    only = [{"file": "a.wav", "rater": "mean", "interview": 0.5}]
    assert len(read(tmp_path, only).clips) == 1


def test_raters_are_one_whatever_their_case(tmp_path):
    rows = [{"file": f"{n}.wav", "rater": rater, "interview": n / 2} for n, rater in enumerate(["Maria", " maria"])]
    assert [list(given) for given in read(tmp_path, rows).ratings] == [["Maria"], ["Maria"]]


@pytest.mark.parametrize(
    "headers",
    [
        ("Begin Time", "End Time"),
        ("onset", "offset"),
        ("start", "duration"),
        ("van", "tot"),
        ("segStart", "segEnd"),
    ],
)
def test_passages_under_other_headers_are_refused(tmp_path, headers):
    rows = [{"file": "a.wav", **dict(zip(headers, times, strict=True))} for times in ((0, 4), (5, 9))]
    with pytest.raises(InputError, match=f"seems to be marked by '{headers[0]}' and '{headers[1]}'"):
        clips_to_score([write_csv(tmp_path / "t.csv", rows)])


@pytest.mark.parametrize("cells", [{"onset": 3}, {"when": "0:01-0:03"}, {"t0": 1, "t1": 3}, {"Beginn": 1, "Ende": 3}])
def test_one_passage_for_each_file_under_other_headers_is_refused(tmp_path, cells):
    assert "a passage seems" in read(tmp_path, [{"file": "a.wav", "openness": 1, **cells}]).errors[0]


def test_the_dates_of_a_survey_are_no_passage(tmp_path):
    row = {"file": "a.wav", "Start time": "2026-03-01 09:00:00", "End time": "2026-03-01 09:10:00", "age": 3, "n": 9}
    row |= {"rating_start": "10:03:00", "rating_end": "10:12:00", "transcript": "I saved it as notes.txt"}
    assert len(clips_to_score([write_csv(tmp_path / "t.csv", [row])])) == 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"transcript": "call.transcript.vtt"}, "names a file"),
        ({"transcript": "My texts\\Anna 1.TXT"}, "names a file"),
        ({"language": "xx"}, "'xx' is no language"),
        ({"language": "Elvish"}, "is no language"),
    ],
)
def test_a_cell_that_would_be_misread_is_refused(tmp_path, cells, message):
    assert message in read(tmp_path, [{"file": "a.wav", **cells}], labelled=False).errors[0]


def test_languages_by_code_locale_or_name(tmp_path):
    codes = {"fr-CH": "fr", "fra": "fr", "GER": "de", "Bengali": "bn", "Swiss German": "gsw", "English (UK)": "en"}
    corpus = read(tmp_path, [{"file": f"{n}.wav", "language": cell} for n, cell in enumerate(codes)], labelled=False)
    assert [clip.language for clip in corpus.clips] == list(codes.values())


def two_clips_each(**columns):
    return [
        {"file": f"p{n // 2:02}-{'ab'[n % 2]}.wav", "openness": n / 100}
        | {column: cell.format(person=n // 2, side=n // 2 % 2, take="ab"[n % 2]) for column, cell in columns.items()}
        for n in range(60)
    ]


@pytest.mark.parametrize("column", ["IDSpeaker", "participant_code", "Wer", "E-mail"])
def test_a_column_of_people_under_another_name_is_refused(tmp_path, column):
    assert f"--columns person={column}" in read(tmp_path, two_clips_each(**{column: "vp{person:02}"})).errors[0]


def test_a_group_holds_several_people(tmp_path):
    corpus = read(tmp_path, two_clips_each(person="{person}", email="{person}@example.org", site="site {side}"))
    assert list(corpus.groups) == ["site"]
    assert not read(tmp_path, two_clips_each(speaker_gender="{side}", take="{take}")).errors


@pytest.mark.parametrize("apart", [1, 2, 15])
@pytest.mark.parametrize("header", ["file,openness,transcript", "transcript,file,openness", "file;transcript;openness"])
def test_two_stray_quotation_marks_never_swallow_rows(tmp_path, apart, header):
    def read_with(transcripts):
        delimiter = ";" if ";" in header else ","
        rows = [{"file": f"{n}", "openness": f"0.{n}", "transcript": transcripts.get(n, "yes")} for n in range(20)]
        lines = [delimiter.join(row[column] for column in header.split(delimiter)) for row in rows]
        (tmp_path / "t.csv").write_text("\n".join([header, *lines]))
        return read_corpus(tmp_path / "t.csv")

    with pytest.raises(InputError, match="row 4: a quotation mark is not closed"):
        read_with({2: '"so I said', 2 + apart: 'it was 5"'})
    with pytest.raises(InputError, match="row 4: a quotation mark is not closed"):
        read_with({2: '"', 2 + apart: '"'})
    assert len(read_with({2: '"Well,\nthere were 1, 2, 3; or 4;\nno, 1,000."'}).clips) == 20


def test_a_formula_without_a_stored_value_is_refused_and_one_with_it_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for row in (["file", "openness", "a"], ["a.wav", 0.5, 1], ["b.wav", "=C3/4", 1]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(content := io.BytesIO())

    def read_storing(value):
        with zipfile.ZipFile(content) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as copy:
            for name in source.namelist():
                copy.writestr(name, source.read(name).replace(b"</f><v />", b"</f><v>%b</v>" % value))
        return read_corpus(tmp_path / "t.xlsx")

    for value in (b"", b"0"):  # as openpyxl and XlsxWriter leave it
        with pytest.raises(InputError, match="sheet Data, row 3, column 'openness': its formula has no stored value"):
            read_storing(value)
    assert read_storing(b"0.25").labels.tolist() == [[0.5], [0.25]]


def test_a_small_table_that_unpacks_to_gigabytes_is_refused(tmp_path):
    cells = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["a" * 1_000_000])
    for keeps_dictionary in (True, False):
        pq.write_table(
            pa.table({"file": cells}), tmp_path / "t.parquet", compression="zstd", store_schema=keeps_dictionary
        )
        assert os.path.getsize(tmp_path / "t.parquet") < 2000
        with pytest.raises(InputError, match="t.parquet unpacks to .* over the limit"):
            read_corpus(tmp_path / "t.parquet")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 30_000}</t></si></sst>")
        book.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 20_000)
    with pytest.raises(InputError, match="t.xlsx unpacks to .* over the limit"):
        read_corpus(tmp_path / "t.xlsx")


def test_every_file_of_a_folder_is_used_or_counted(tmp_path, capsys):
    latin = os.fsdecode(b"caf\xe9.wav")
    for name in ("a.dv", "b.MKA", latin, "notes.docx", "tape", ".DS_Store"):
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    clips = clips_to_score([tmp_path])
    assert [os.path.basename(clip.name) for clip in clips] == ["a.dv", "b.MKA", "caf\\xe9.wav"]
    assert all(try_hash(clip.file) for clip in clips)
    assert "Passed over 3 files" in (err := capsys.readouterr().err) and "notes.docx, tape, .DS_Store" in err


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_any_text_can_be_saved(tmp_path, suffix):
    write_table(
        f"{tmp_path}/out.{suffix}",
        pandas.DataFrame([{"file": os.fsdecode(b"caf\xe9.wav"), "note": "a\x07b"}], dtype=object),
    )
    reader = {
        "csv": pandas.read_csv,
        "xlsx": partial(pandas.read_excel, engine="openpyxl"),
        "parquet": pandas.read_parquet,
    }[suffix]
    file, note = reader(f"{tmp_path}/out.{suffix}").iloc[0]
    assert file == "caf\\xe9.wav" and note in ("a\x07b", "a_x0007_b")


@pytest.mark.parametrize("command", [["train"], ["preprocess"], ["check"], ["score", "--questionnaire", "bfi10"]])
def test_escape_codes_never_reach_the_terminal(tmp_path, command):
    row = {"file": "\x1b]0;x\x07.wav", "start": "\x1b[2J", "openness": 1} | {f"Q{n}": "\x9b2J" for n in range(1, 11)}
    status, out, err = cli(*command, write_csv(tmp_path / "t.csv", [row]), "--home", tmp_path / "home")
    assert status == 2 and "2J" in out + err and not set("\x1b\x07\x9b") & set(out + err)
    assert read_csv(tmp_path / "t.csv")[0]["start"] == "\x1b[2J"
