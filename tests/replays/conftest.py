import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("the page's tests need Chromium, and there is no `chromium` on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        launched = playwright.chromium.launch(executable_path=program, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens HTML from a file. The test fails on any console message, error or further request."""
    context, complaints = browser.new_context(offline=True), []

    def opened(html, width=1280, height=720):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert complaints == []
