"""Looking and listening, in a real browser."""

import shutil
from dataclasses import replace

import pytest
import soundfile as sf
from support.page import click_row, highlighted, status
from support.results import long_result, result_of

from speakrs_py.output import audio_link, render
from speakrs_py.transcripts import Utterance, Word

RESULT = result_of([(6, 7, "Ann"), (12, 12.8, "Bo"), (20, 29, "Ann")], duration=30)
TRANSCRIPT = [
    {"start": 6, "end": 7, "text": "Hello there."},
    {"start": 12, "end": 12.8, "text": "Who is this?"},
    {"start": 20, "end": 29, "text": "It is me."},
]
INKED = """(canvas, share) => canvas.getContext("2d")
    .getImageData(canvas.width * share, canvas.height - 1, 1, 1).data[3] > 0"""


@pytest.fixture
def listen(visit, sample_wav):
    """Opens a result's page with a recording of 30 s."""

    def listen(result=RESULT, **options):
        page = visit(render(result, "html", audio_href=audio_link(sample_wav), **options))
        page.wait_for_function("() => audio.readyState > 2")
        return page

    return listen


def seek(page, seconds):
    """As the player's own bar does."""
    page.evaluate(
        "t => new Promise(done => { audio.onseeked = done; audio.currentTime = t })", seconds
    )


def labels(page):
    return page.locator("#ruler span").all_text_contents()


def played(page):
    """The span that the recording played, once it has stopped."""
    page.wait_for_function("() => audio.paused && audio.played.length")
    return page.evaluate("[audio.played.start(0), audio.played.end(0)]")


def test_a_click_on_a_turn_plays_it_and_marks_its_words(visit, sample_wav, tmp_path):
    recording = shutil.copy(sample_wav, tmp_path / "café #1.wav")
    link = audio_link(recording, tmp_path / "page.html")
    page = visit(render(RESULT, "html", transcript=TRANSCRIPT, audio_href=link))
    assert page.locator(".speaker").all_text_contents() == ["Ann93% · 0:10", "Bo7% · 0:01"]

    click_row(page, 1, 12.5 / 30)
    start, end = played(page)
    assert start == pytest.approx(12, abs=0.01)
    assert 12.79 < end < 20
    assert page.locator(".current .text").text_content() == "Who is this?"
    bo = page.locator("canvas").nth(1)
    assert [bo.evaluate(INKED, at / 30) for at in (6.5, 12.4, 13.5)] == [False, True, False]


def test_a_page_that_has_lost_its_recording_asks_for_it(visit, sample_wav):
    page = visit(render(RESULT, "html", transcript=TRANSCRIPT, audio_href="moved.wav"))
    page.get_by_text("cannot find the recording").wait_for()
    page.set_input_files("#file", sample_wav)
    page.get_by_text("Hello there.").click()
    assert played(page)[0] == pytest.approx(6, abs=0.01)


def test_a_recording_that_is_wrong_or_does_not_play_can_be_chosen_again(
    visit, sample_wav, tmp_path
):
    samples, rate = sf.read(sample_wav)
    sf.write(tmp_path / "short.wav", samples[: 20 * rate], rate)
    sf.write(tmp_path / "right.aiff", samples, rate)
    page = visit(render(RESULT, "html"))

    def choose(path):
        with page.expect_file_chooser() as chooser:
            page.click("#choose")
        chooser.value.set_files(path)

    choose(tmp_path / "short.wav")
    page.get_by_text("short.wav lasts 0:20, but this timeline is of 0:30").wait_for()
    click_row(page, 0, 6.5 / 30)
    assert page.evaluate("audio.paused")
    page.click("#use-anyway")
    assert page.locator("audio").is_visible()
    choose(tmp_path / "right.aiff")
    page.get_by_text("cannot play right.aiff").wait_for()
    choose(sample_wav)
    click_row(page, 1, 12.5 / 30)
    assert played(page)[0] == pytest.approx(12, abs=0.01)
    assert page.locator("#problem").is_hidden()


def test_the_highlight_is_on_the_line_that_was_clicked_or_is_being_said(listen):
    spans = [(1, 1.7, "Ann", "First"), (1.1, 1.6, "Bo", "Over it"), (5, 5.24, "Bo", "Yes")]
    spans.append((5.24, 8, "Ann", "Next"))
    lines = [Utterance(a, b, who, text, [Word(a, b, f" {text}")]) for a, b, who, text in spans]
    page = listen(replace(result_of([span[:3] for span in spans], duration=30), transcript=lines))
    for text in ("First", "Yes"):
        page.get_by_text(text, exact=True).click()
        assert highlighted(page) == [text]
        page.wait_for_function("() => audio.paused")
        assert highlighted(page) == [text]
    seek(page, 3)
    assert highlighted(page) == []
    click_row(page, 1, 5.1 / 30)
    assert highlighted(page) == ["Yes"]


def test_the_page_follows_the_players_own_bar(listen):
    page = listen(transcript=TRANSCRIPT)
    page.get_by_text("It is me.").click()
    page.click("#zoom-in")
    page.click("#zoom-in")
    seek(page, 6.1)
    assert "Ann, 0:06 to 0:07" in status(page)
    assert highlighted(page) == ["Hello there."]
    assert "0:06" in labels(page)

    seek(page, 28.8)
    page.wait_for_function("() => audio.currentTime > 29.3")  # past the end of the clicked line


def test_the_transcript_follows_the_recording_until_the_reader_scrolls_away(listen):
    lines = [{"start": at / 4, "end": (at + 1) / 4, "text": f"Line {at}."} for at in range(120)]
    page = listen(result_of([(0, 30, "Ann")]), transcript=lines)
    scrolled = "document.getElementById('transcript').scrollTop"
    seek(page, 2.5)
    assert page.evaluate(scrolled) == 0
    page.evaluate("audio.playbackRate = 2")
    page.keyboard.press("Space")
    page.wait_for_function(f"() => {scrolled} > 0")

    ahead = page.evaluate(f"{scrolled} = 2500, audio.currentTime") + 1
    page.wait_for_function(f"() => audio.currentTime > {ahead}")
    assert page.evaluate(scrolled) > 2000


def test_the_keyboard_reaches_every_line(listen):
    page = listen(transcript=TRANSCRIPT)
    page.locator("canvas").last.focus()
    for key, line in [
        ("Tab", None),
        ("Enter", 0),
        ("ArrowDown", 1),
        ("ArrowDown", 2),
        ("ArrowUp", 1),
    ]:
        page.keyboard.press(key)
        if line is not None:
            assert highlighted(page) == [TRANSCRIPT[line]["text"]]
            assert page.locator(".current:focus").count() == 1


@pytest.mark.parametrize("focus", ["canvas", ".line", "#zoom-in", "audio"])
def test_space_plays_and_pauses_wherever_the_focus_is(focus, listen):
    page = listen(transcript=TRANSCRIPT)
    page.locator(focus).first.focus()
    for paused in (False, True):
        page.keyboard.press("Space")
        assert page.evaluate("audio.paused") == paused
    assert page.locator("#pan").is_disabled()  # not zoomed


def test_the_keys_still_work_after_a_drag_of_the_players_bar(listen):
    page = listen()
    bar = page.locator("audio").bounding_box()
    y = bar["y"] + bar["height"] / 2
    page.mouse.move(bar["x"] + bar["width"] * 0.3, y)
    page.mouse.down()
    page.wait_for_function("() => audio.currentTime && !audio.seeking")
    page.mouse.move(bar["x"] + bar["width"] * 0.76, y, steps=3)
    page.mouse.up()
    page.locator("#status").get_by_text("Ann, 0:20 to 0:29").wait_for()
    page.wait_for_function("() => document.activeElement !== audio")
    page.keyboard.press("Space")
    assert not page.evaluate("audio.paused")


def test_the_arrows_step_from_the_playhead(listen):
    page = listen()
    page.locator("canvas").first.focus()
    for key, turn in [("ArrowRight", "Ann, 0:20"), ("ArrowLeft", "Ann, 0:06")]:
        seek(page, 15)
        page.keyboard.press(key)
        assert turn in status(page)
    page.locator("canvas").first.blur()
    page.keyboard.press("ArrowRight")
    assert "Bo, 0:12" in status(page)


def test_a_pinch_zooms_and_a_drag_moves_along(visit):
    page = visit(render(RESULT, "html"), width=390, has_touch=True, is_mobile=True)
    y = page.locator("canvas").first.bounding_box()["y"] + 10
    screen = page.context.new_cdp_session(page)

    def touch(*moments):
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, xs in zip(kinds, [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": finger} for finger, x in enumerate(xs)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([170, 220], [150, 240], [120, 270])
    assert float(page.get_attribute("#pan", "max")) == pytest.approx(20, abs=0.5)  # shows a third
    assert page.evaluate("visualViewport.scale") == 1
    before = float(page.input_value("#pan"))
    touch([300], [250], [117])  # half of the row
    assert float(page.input_value("#pan")) - before == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("width", [320, 1200])
def test_long_names_are_whole_and_the_ruler_always_has_a_label(width, visit):
    names = ["Maria Gonzalez-Wolfeschlegelstein", "Dr Ann Whitfield"]
    result = result_of([(0, 9, names[0]), (10, 20, names[1])], duration=36_000)
    page = visit(render(result, "html", transcript=TRANSCRIPT), width=width)
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)"
    assert page.locator("html, .name").evaluate_all(cut) == []
    for _ in range(10):
        assert labels(page)
        page.keyboard.press("+")


def test_any_turn_of_ten_hours_can_be_reached(visit):
    result, transcript = long_result(hours=10)
    segments = [{**segment, "words": None} for segment in transcript["segments"]]
    page = visit(render(result, "html", transcript=segments))
    index = next(i for i, t in enumerate(result.turns) if t.start > 32_400 and t.end - t.start > 4)
    turn = result.turns[index]
    row = result.speakers.index(turn.speaker)

    for _ in range(6):
        page.dispatch_event("#zoom-in", "click")
    span_s = 36_000 / 3**6
    page.locator("#pan").fill(str(round(turn.start) - 10))
    click_row(page, row, 12.5 / span_s)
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


def test_a_recording_with_no_speech_has_a_page_that_works(visit):
    page = visit(render(result_of([]), "html", transcript=[]))
    for key in ("ArrowRight", "ArrowDown", "Enter", "n", "1", "+", "Space"):
        page.keyboard.press(key)
    assert page.locator("#summary").text_content() == "0:00 · 0 speakers · 0 turns"
