import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from wakeline.console.live import Live
from wakeline.console.server import http_server

PATIENCE_MS = 120_000
QUIET = ["--mute-audio", "--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-pings"]

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright):
    # The whole browser draws a window of its own for each page, which costs five times as much as a bare page.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    return playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def opened(browser):
    """Opens a page on which no script may fail, and which must ask no server but one for anything."""

    @contextmanager
    def open_page(**options):
        with browser.new_context(**{"viewport": {"width": 1200, "height": 800}, **options}) as context:
            page, servers, log = context.new_page(), set(), []
            page.set_default_timeout(PATIENCE_MS)
            page.on("console", lambda message: message.type in ("error", "warning") and log.append(message.text))
            page.on("pageerror", lambda error: log.append(error.stack))
            page.on("request", lambda request: servers.add(urlsplit(request.url.removeprefix("blob:")).netloc))
            yield page
            assert [line for line in log if not line.startswith("Failed to load resource")] == []
            assert len(servers - {""}) == 1

    return open_page


@pytest.fixture
def page(opened):
    with opened() as page:
        yield page


@pytest.fixture
def serve():
    """Serves a store from a thread, which is much cheaper than a command, and gives the address."""
    with ExitStack() as stack:

        def start(folder, token=None, live=None):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = http_server(folder, live or Live(), token)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start
