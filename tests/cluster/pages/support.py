"""A server and a Chromium for the scripts of this folder. `mod.rs` starts them, and sets their environment."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import ConsoleMessage, Page, expect, sync_playwright

NAMESPACE = os.environ["NAMESPACE"]
# A bound for a loaded machine. Nothing waits for it unless a test fails.
TIMEOUT_MS = 120_000


def podreeve(*words: str) -> str:
    """Runs the command line in the test's namespace, and returns what it has printed."""
    command = [os.environ["PODREEVE"], *words, "-n", NAMESPACE]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def mark(name: str) -> None:
    """Lets a step's `await NAME` go on."""
    Path(os.environ["MARKS"], name).touch()


@contextmanager
def serving(*words: str) -> Iterator[str]:
    """Runs `podreeve` with these words, and gives the URL that it says it serves. Its log goes to standard error."""
    command = [os.environ["PODREEVE"], *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            assert run.stdout
            for line in run.stdout:
                sys.stderr.write(line)
                if url := re.search(r"http://127\.0\.0\.1:\d+[\w/?=-]*", line):
                    threading.Thread(target=sys.stderr.writelines, args=[run.stdout], daemon=True).start()
                    yield url[0]
                    return
            raise AssertionError("the server has ended without serving")
        finally:
            run.kill()


@contextmanager
def browser(base_url: str) -> Iterator[Page]:
    """A page whose relative URLs are the server's. A script's error or a breach of the policy fails the test."""
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path="/usr/bin/chromium", args=["--no-proxy-server"])
        page = chromium.new_context(base_url=base_url, viewport={"width": 1280, "height": 800}).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note)
        try:
            yield page
        except Exception:
            print(f"{page.url} shows:\n{page.inner_text('body')}", file=sys.stderr)
            raise
    assert not faults, faults


@contextmanager
def site(auth_mode: str = "server") -> Iterator[Page]:
    """A browser, and a server for the test cluster."""
    flags = ["--listen=127.0.0.1:0", f"--auth-mode={auth_mode}", "--secure=false"]
    with serving("server", *flags) as url, browser(url) as page:
        yield page


def assert_fits_a_phone(page: Page) -> None:
    page.set_viewport_size({"width": 375, "height": 700})
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= 375, f"{page.url} is {width} pixels wide"
    page.set_viewport_size({"width": 1280, "height": 800})
