import gzip
import re
import runpy
import sys

import pytest

import sparkcm
from sparkcm.cli.arguments import parse
from sparkcm.core.metrics.catalogue import NAMES
from tests.conftest import ROOT
from tests.processes import run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, spark, tmp_path):
    # The JVM keeps its own working directory, so saved paths are made absolute.
    program = "\n".join(examples(page)).replace('"tuned"', repr(str(tmp_path / "tuned")))
    if "sparkcm.sklearn" in program:
        pytest.importorskip("sklearn", "1.6")
    (tmp_path / "examples.py").write_text(program)
    assert {"rule", "model"} & set(runpy.run_path(str(tmp_path / "examples.py")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_param_and_metric_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    params = {
        p.name for kind in (sparkcm.DecisionTuner, sparkcm.TunedClassifier) for p in kind().params
    }
    names = {*sparkcm.__all__, *params, *NAMES} - {"__version__"}
    assert [name for name in names if f"`{name}" not in manual] == []


def test_the_example_job_file_is_accepted():
    args = parse(["train", "--config", str(ROOT / "conf" / "job.toml"), "--folds", "3"])
    assert (args.features, args.holdout, args.folds) == (["x1", "x2"], None, 3)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_says(data, tmp_path):
    rows = gzip.decompress((data / "tabular" / "credit_default.csv.gz").read_bytes())
    (tmp_path / "credit.csv").write_bytes(rows)
    page = (ROOT / "docs" / "tutorial.md").read_text()
    script, shown = (
        "".join(re.findall(f"```{x}\n(.*?)```", page, re.DOTALL)) for x in ("sh", "text")
    )
    command = f'sparkcm() {{ "{sys.executable}" -m sparkcm "$@"; }}\n'
    outcome = run("bash", "-ec", command + script, folder=tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    printed = [line.split() for line in outcome.stdout.splitlines()]
    assert [line for line in shown.splitlines() if line.split() not in printed] == []
