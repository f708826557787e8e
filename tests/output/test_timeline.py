"""The page in a real browser."""

import shutil

import pytest
from support.results import long_result, result_of

from speakrs_py.output import audio_link, render

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
RESULT = result_of([(6, 7, "Ann"), (12, 12.8, "Bo"), (20, 29, "Ann")], duration=30)
TRANSCRIPT = [
    {"start": 6, "end": 7, "text": "Hello there."},
    {"start": 12, "end": 12.8, "text": "Who is this?"},
    {"start": 20, "end": 29, "text": "It is me."},
]
INKED = """(canvas, share) => canvas.getContext("2d")
    .getImageData(canvas.width * share, canvas.height - 1, 1, 1).data[3] > 0"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page from disk. No page may raise an error or ask for anything but local files."""
    page = browser.new_page(viewport={"width": 1200, "height": 720})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("file:", "blob:", "data:")) or faults.append(r))

    def visit(html):
        (tmp_path / "page.html").write_bytes(html.encode())
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


def click_lane(page, lane, share):
    canvas = page.locator("canvas").nth(lane)
    canvas.click(position={"x": canvas.bounding_box()["width"] * share, "y": 10})


def played(page):
    """The span that the recording played, once it has stopped."""
    page.wait_for_function("() => audio.paused && audio.played.length")
    return page.evaluate("[audio.played.start(0), audio.played.end(0)]")


def test_a_click_on_a_turn_plays_it_and_marks_its_words(visit, sample_wav, tmp_path):
    recording = shutil.copy(sample_wav, tmp_path / "café #1.wav")
    link = audio_link(recording, tmp_path / "page.html")
    page = visit(render(RESULT, "html", transcript=TRANSCRIPT, audio_href=link))
    assert page.locator(".speaker").all_text_contents() == ["Ann93% · 0:10", "Bo7% · 0:01"]

    click_lane(page, 1, 12.5 / 30)
    start, end = played(page)
    assert start == pytest.approx(12, abs=0.01)
    assert 12.79 < end < 20
    assert page.locator(".current .text").text_content() == "Who is this?"
    bo = page.locator("canvas").nth(1)
    assert [bo.evaluate(INKED, at / 30) for at in (6.5, 12.4, 13.5)] == [False, True, False]


def test_a_page_that_has_lost_its_recording_asks_for_it(visit, sample_wav):
    page = visit(render(RESULT, "html", transcript=TRANSCRIPT, audio_href="moved.wav"))
    page.locator("#file").wait_for()
    page.set_input_files("#file", sample_wav)
    page.get_by_text("Hello there.").click()
    assert played(page)[0] == pytest.approx(6, abs=0.01)


def test_any_turn_of_ten_hours_can_be_reached(visit):
    result, transcript = long_result(hours=10)
    segments = [{**segment, "words": None} for segment in transcript["segments"]]
    page = visit(render(result, "html", transcript=segments))
    index = next(i for i, t in enumerate(result.turns) if t.start > 32_400 and t.end - t.start > 4)
    turn = result.turns[index]
    lane = result.speakers.index(turn.speaker)

    for _ in range(6):
        page.dispatch_event("#zoom-in", "click")
    span_s = 36_000 / 3**6
    page.locator("#pan").fill(str(round(turn.start * 1000) - 10_000))
    click_lane(page, lane, 12 / span_s)
    assert page.evaluate("audio.currentTime") == pytest.approx(turn.start, abs=0.001)
    assert page.locator(".current .text").text_content() == segments[index]["text"].strip()
    assert 0 < page.locator(".current").bounding_box()["y"] < 720

    page.keyboard.press("ArrowRight")
    following = next(t for t in result.turns[index + 1 :] if t.speaker == turn.speaker)
    assert page.evaluate("audio.currentTime") == pytest.approx(following.start, abs=0.001)


def test_the_last_of_200_speakers_is_drawn_when_scrolled_to(visit):
    page = visit(render(result_of([(at, at + 1, f"S{at}") for at in range(200)]), "html"))
    last = page.locator("canvas").last
    last.scroll_into_view_if_needed()
    page.wait_for_function(f"canvas => ({INKED})(canvas, 199.5 / 200)", arg=last.element_handle())
    assert not last.evaluate(INKED, 0.5)


def test_names_and_words_stay_text_in_the_page_and_the_notebook(visit):
    text = '</script></title><script>alert(1)</script><img src=x onerror="alert(2)"><!-- $name &lt;'
    result = result_of([(0, 1, text)], name=text)
    page = visit(render(result, "html", transcript=[{"start": 0, "end": 1, "text": text}]))
    assert page.locator("h1, .name, .text").all_text_contents() == [text] * 4
    assert page.title().startswith(text)
    assert page.locator("img").count() == 0

    page = visit(result._repr_html_())
    assert page.locator("body").text_content().count(text) == 2
    assert page.locator("img, script").count() == 0


def test_the_notebook_picture_is_filled_where_each_speaker_talks(visit):
    page = visit(RESULT._repr_html_())
    filled = "(path, xs) => xs.map(x => path.isPointInFill(new DOMPoint(x, 0.5)))"
    columns = [1000 * at / 30 for at in (3, 6.5, 12.4, 25)]
    assert [path.evaluate(filled, columns) for path in page.locator("path").all()] == [
        [False, True, False, True],
        [False, False, True, False],
    ]
