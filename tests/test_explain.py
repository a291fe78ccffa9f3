"""`explain`, `predict --window`, `evaluate --slices` and `compare`, with a model of the generated corpus."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import SMALL, TINY_GRAM, cli, read_csv, rows_of, speech, train_here, write_csv, write_media

import thinslice
from thinslice.corpus.clips import Clip, Segment
from thinslice.demo.media import Looks, portrait
from thinslice.features.extractor import Row
from thinslice.runs.slicing import slice_of
from thinslice.store.dataset import Item

NAME = '<img src=x onerror="alert(1)"> #1 50%.webm'
CHROMIUM = os.environ.get("THINSLICE_TEST_BROWSER") or shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Ten seconds, with a smile from 2 s to 4 s and a quick pace from 6 s to 8 s."""
    pictures = [portrait(Looks(smile=0.9 if n // 12 == 1 else 0.2)) for n in range(60)]
    sound = np.concatenate([speech(2, n, pace=6.5 if n == 3 else 3) for n in range(5)])
    path = tmp_path_factory.mktemp("planted") / NAME
    return Path(write_media(path, pictures, [sound], video="libvpx", audio="libopus", rate=48_000))


@pytest.fixture(scope="module")
def explained(trained, home, planted):
    return thinslice.explain(planted, model="joint/1", home=home, out=planted.with_name("page.html"))


def test_the_parts_add_up_and_the_planted_stretches_stand_out(trained, model, planted, explained):
    whole, course = model.predict(planted).iloc[0], model.predict(planted, window=2)
    assert list(course["start"]) == [0, 2, 4, 6, 8] and course["seconds_scored"].sum() == pytest.approx(
        whole["seconds_scored"], abs=0.01
    )
    for trait, own in explained["traits"].items():
        assert own["training_mean"] + sum(own["modalities"].values()) == pytest.approx(whole[trait]) == own["score"]
        assert np.average(course[trait], weights=course["seconds_scored"]) == pytest.approx(whole[trait], abs=1e-4)
        assert [stretch[trait] for stretch in explained["course"]] == pytest.approx(list(course[trait]))
    for trait, stretch, modality in (("agreeableness", 1, "face"), ("neuroticism", 3, "audio")):
        assert course[trait][stretch] > course[trait].drop(stretch).max() + 0.05
        assert max(parts := explained["traits"][trait]["modalities"], key=lambda name: abs(parts[name])) == modality
    assert 30 < explained["cues"]["pitch_hz"]["percentile"] < 70


def test_a_network_has_a_course_too(trained, corpus, home, planted):
    name = train_here(corpus, home, "paper-gram", TINY_GRAM, name="course")["model"]
    model = thinslice.load(name, home=home)
    course, whole = model.predict(planted, window=2), model.predict(planted)["neuroticism"][0]
    assert course["neuroticism"].argmax() == 3
    assert np.average(course["neuroticism"], weights=course["seconds_scored"]) == pytest.approx(whole, abs=1e-4)
    status, out, _ = cli("compare", name, "joint/1", "--home", home)
    assert status == 0 and f"joint/1 is better than {name}" in out


def test_forget_reaches_a_page_in_the_home(trained, corpus, tmp_path):
    first, options = rows_of(corpus)[0], {"model": trained["bundle"], "home": tmp_path}
    page = Path(thinslice.explain(first["file"], **options)["page"])
    assert "data:image/jpeg" in page.read_text() and page.is_relative_to(tmp_path)
    thinslice.forget(first["file"], home=tmp_path)
    assert not page.exists()
    with pytest.raises(thinslice.InputError, match="forgotten"):
        thinslice.explain(first["file"], **options)


def test_slices_of_the_training_corpus_are_scored_out_of_fold(trained, corpus, home, tmp_path):
    rows = [
        {"file": row["file"], "person": row["person"], "openness": row["openness"]}
        | {"extraversion": row["extraversion"]}
        for row in rows_of(corpus)[:48]
    ]
    table, changes = write_csv(tmp_path / "t.csv", rows), SMALL | {"modalities": "audio", "epochs": 0}
    own = train_here(table, home, changes=changes, name="slices")
    status, out, err = cli("evaluate", table, "--model", "slices", "--slices", "1.2,10", "--home", home, "--json")
    result = json.loads(out)
    assert status == 0 and result["mean_r"] == pytest.approx(own["mean_r"], abs=0.02)
    assert result["metrics"]["openness"]["r"] < 0.3  # it lies in the words, so only a leak could find it
    assert "Preprocessing 48 clips" not in err and "No clip lasts more than 10 s" in err
    short, whole = result["slices"]
    assert (short["clips"], whole["change in r"]) == (48, 0) and short["change in r"] != 0
    assert 0.7 < short["coverage"] <= 1


def test_the_report_has_the_planted_cues_and_its_methods(trained):
    folder = Path(trained["report"]).parent
    assert "The strongest cue is" in " ".join(trained["verdict"])
    lens = {(row["trait"], row["cue"]): float(row["raters_r_low"]) for row in read_csv(folder / "tidy/lens.csv")}
    assert (
        min(lens["extraversion", "pitch_hz"], lens["neuroticism", "speech_rate"], lens["agreeableness", "smiling"])
        > 0.5
    )
    methods = (folder / "methods.txt").read_text()
    assert "thinslice train demo.csv --config joint --set" in methods and "Radford et al. (2021)" in methods


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
@pytest.mark.parametrize("width", [1280, 360])
def test_both_pages_work_in_a_browser(trained, planted, explained, width):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, requests, faults = browser.new_page(viewport={"width": width, "height": 740}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.dismiss()))

        def opened(path):
            page.goto(Path(path).as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        opened(trained["report"])
        page.get_by_role("link", name="Cues", exact=True).click()
        assert abs(page.locator("#cues").bounding_box()["y"]) < 100
        opened(explained["page"])
        assert page.locator("h1").inner_text().endswith(NAME)
        curve = page.get_by_label("neuroticism over time", exact=True)
        curve.click(position={"x": 0.7 * curve.bounding_box()["width"], "y": 40})
        page.locator("tr.current[data-start^='6']").wait_for()
        assert page.evaluate("[player.currentTime, player.duration]") == pytest.approx([7, 10], abs=0.2)
        page.evaluate("player.muted = true, player.play()")
        page.locator("tr.current[data-start^='8']").wait_for()
        browser.close()
    assert faults == [] and all(url.startswith(("file:", "data:")) for url in requests)


@pytest.mark.parametrize("speaks_at", [0.5, 2.5, 21.0, 29.5])
def test_a_slice_stays_within_its_segment(speaks_at):
    clip = Clip("a.wav", segments=(Segment(0, 3), Segment(20, 30)))
    ((start, end),) = slice_of(clip, Item("", ("", ""), {}, {"audio": Row(13.0, speaks_at=speaks_at)}), 5).segments
    assert start <= speaks_at <= end and (end <= 3 or 20 <= start < end <= 30)
