"""A page in a real browser."""

import html
import json
import os
import re
import shutil

import pytest
from pypdf import PdfReader

from tests.processes import run

NEEDS_CHROMIUM = pytest.mark.skipif(
    not shutil.which("chromium"), reason="needs chromium on the PATH"
)


def _opened(page, folder, *flags):
    (file := folder / "frame.html").write_text(page)
    return run(
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
        *(f"--user-data-dir={folder / 'profile'}", *flags, file.as_uri()),
    )


def shown_by(page, folder, *flags):
    """The JSON that the page's script leaves as its body."""
    shown = _opened(page, folder, "--dump-dom", *flags)
    return json.loads(html.unescape(re.search("<body>(.*)</body>", shown.stdout)[1]))


def measured(page, script, folder, *flags, width=1_280):
    """What the script returns, given the `page`. A window cannot be as narrow as a frame."""
    done = (
        f"document.body.textContent = JSON.stringify((page => {{{script}}})(this.contentDocument))"
    )
    frame = f'<iframe srcdoc="{html.escape(page)}" onload="{html.escape(done)}" '
    return shown_by(frame + f'style="width: {width}px; height: 800px"></iframe>', folder, *flags)


def printed(page, folder):
    """The text of each sheet."""
    _opened(page, folder, "--no-pdf-header-footer", f"--print-to-pdf={folder / 'page.pdf'}")
    return [" ".join(each.extract_text().split()) for each in PdfReader(folder / "page.pdf").pages]
