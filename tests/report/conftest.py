import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, as the system's package installs it."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Open a report. The test fails if the page logs anything, asks for anything, or pops up."""
    context = browser.new_context(viewport={"width": 1300, "height": 1600}, offline=True)
    faults = []

    def open_(path):
        page = context.new_page()
        own = (path.parent.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(path.as_uri())
        if page.locator("#viewer").count():
            page.wait_for_selector("#viewer[data-ready]")
        return page

    yield open_
    context.close()
    assert not faults
