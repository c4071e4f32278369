import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from sparkcm import DecisionTuner
from tests.frames import scored
from tests.problems import calibrated
from tests.render.browser import NEEDS_CHROMIUM, measured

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
    assert len(images) == (3 if len(report.to_dict()["classes"]) == 2 else 4)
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


MEASURE = """
  const root = page.documentElement, all = [...page.querySelectorAll('.sparkcm *')];
  page.querySelectorAll('details').forEach(each => each.open = true);
  return {
    overflow: root.scrollWidth - root.clientWidth,
    scrolling_boxes: all.filter(x => /auto|scroll/.test(getComputedStyle(x).overflow)).length,
    blank_images: [...page.images].filter(image => !image.naturalWidth).length,
    scripts: page.scripts.length,
    smallest_text: Math.min(...all.map(x => parseFloat(getComputedStyle(x).fontSize))) >= 12,
    opens_with_the_verdict: page.querySelector('.opening').getBoundingClientRect().bottom < 800,
  }"""


@pytest.mark.quick_cases(2)
@NEEDS_CHROMIUM
@pytest.mark.parametrize("width", [375, 850, 1_280])
def test_in_a_browser_the_page_fits_the_screen_and_shows_its_plots(report, tmp_path, width):
    assert measured(report.to_html(), MEASURE, tmp_path, width=width) == {
        "overflow": 0,
        "scrolling_boxes": 0,
        "blank_images": 0,
        "scripts": 0,
        "smallest_text": True,
        "opens_with_the_verdict": True,
    }
