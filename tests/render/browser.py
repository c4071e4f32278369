"""A page in a real browser."""

import html
import json
import os
import re
import shutil

import pytest

from tests.processes import run

NEEDS_CHROMIUM = pytest.mark.skipif(
    not shutil.which("chromium"), reason="needs chromium on the PATH"
)


def shown_by(page, folder):
    """The JSON that the page's script leaves as its body."""
    (file := folder / "frame.html").write_text(page)
    shown = run(
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
        *(f"--user-data-dir={folder / 'profile'}", "--dump-dom", file.as_uri()),
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", shown.stdout)[1]))
