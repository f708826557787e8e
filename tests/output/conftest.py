"""A real browser, for the page."""

import shutil

import pytest

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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
    pages, faults = [], []

    def visit(html, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 720}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda d: d.type == "beforeunload" or (faults.append(d), d.dismiss()))
        local = ("file:", "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request))
        (tmp_path / "page.html").write_bytes(html.encode())
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert faults == []
