import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium

expect.set_options(timeout=30_000)


# Playwright occupies the thread's event loop, so it must be gone before any asyncio test begins.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a dialog, a breach of the CSP or a request to another host."""
    opened, faults = browser.new_page(), []

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:")):
            faults.append(request.url)

    opened.on("request", note_request)
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield opened
    opened.close()
    assert faults == []
