import base64
import html
import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from sparkcm import DecisionTuner
from tests.frames import scored
from tests.problems import calibrated
from tests.processes import run

HOSTILE = "<script>alert(1)</script> $x$ [red] \x1b[31m" + "long " * 20


@pytest.fixture(scope="module", params=[2, 12, 200])
def report(request, spark):
    probabilities, labels = calibrated(2_000, request.param, seed=0)
    names = [f"{HOSTILE}{index}" for index in range(request.param)]
    rows = scored(
        spark, probabilities, np.array(names)[labels], g=np.where(labels % 2, "<b>", "a&b")
    )
    params = {"metric": "macro_f1", "classes": names, "groupCol": "g"}
    if request.param == 2:
        params |= {"positiveLabel": names[1], "constraints": ["precision >= 0.6"]}
    return DecisionTuner(**params).fit(rows).report


def test_the_page_needs_no_other_file_and_users_text_stays_text(report):
    page = report.to_html()
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    images = [base64.b64decode(each.removeprefix("data:image/svg+xml;base64,")) for each in sources]
    assert len(images) == (7 if len(report.to_dict()["classes"]) == 2 else 6)
    assert {ElementTree.fromstring(each).tag for each in images} == {
        "{http://www.w3.org/2000/svg}svg"
    }


def test_without_matplotlib_the_tables_stay_and_a_notebook_shows_the_same(report, monkeypatch):
    monkeypatch.setattr("sparkcm.core.runtime.extras.find_spec", lambda name: None)
    page = report.to_html()
    assert "sparkcm[plot]" in page
    assert "Each group on the tuning rows" in page
    assert report._repr_html_() in page


def test_the_terminal_report_fits_100_columns_and_passes_on_no_escape(report):
    text = str(report)
    assert max(map(len, text.splitlines())) <= 100
    assert "\x1b" not in text


# Chromium's window cannot be as narrow as a phone, so the page is measured within a frame.
MEASURE = """<iframe srcdoc="{page}" style="width: {width}px; height: 800px; border: 0" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({{
    overflow: root.scrollWidth - root.clientWidth,
    blank_images: [...page.images].filter(image => !image.naturalWidth).length,
    scripts: page.scripts.length,
    headline_is_on_first_screen: page.querySelector('h1').getBoundingClientRect().bottom < 400,
    hidden_verdicts: [...page.querySelectorAll('h1 ~ .scroll')].slice(0, 2)
      .filter(table => table.scrollWidth > table.clientWidth).length,
    wrapped_rows_of_the_rule: [...page.querySelectorAll('pre .row')]
      .filter(row => row.getClientRects().length > 1).length,
  }})"></iframe>"""


@pytest.mark.quick_cases(2)
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [360, 1_280])
def test_in_a_browser_the_page_fits_the_screen_and_shows_its_plots(report, tmp_path, width):
    frame = tmp_path / "frame.html"
    frame.write_text(MEASURE.format(page=html.escape(report.to_html()), width=width))
    shown = run(
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", frame.as_uri()),
    )
    assert json.loads(re.search("<body>(.*)</body>", shown.stdout)[1]) == {
        "overflow": 0,
        "blank_images": 0,
        "scripts": 0,
        "headline_is_on_first_screen": True,
        "hidden_verdicts": 0,
        "wrapped_rows_of_the_rule": 0,
    }
