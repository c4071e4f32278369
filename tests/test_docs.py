import gzip
import os
import re
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import sparkcm
from sparkcm.cli.arguments import parse
from sparkcm.core.metrics.catalogue import NAMES
from tests.conftest import ROOT
from tests.processes import run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [each for each in found if "pip install" not in each]  # which .ci/run runs


def run_examples(page, folder):
    """Run a page's commands and then its Python, and check that they print what it shows."""
    printed, path = "", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    settings |= {"MLFLOW_TRACKING_URI": (folder / "runs").as_uri(), "PATH": path}
    for language, runner in (("sh", ["bash", "-ec"]), ("python", [sys.executable, "-c"])):
        outcome = run(*runner, "\n".join(blocks(page, language)), folder=folder, **settings)
        assert outcome.returncode == 0, outcome.stderr
        printed += outcome.stdout
    lines = [line.split() for line in printed.splitlines()]
    shown = "".join(blocks(page, "text")).splitlines()
    assert [line for line in shown if line.split() not in lines] == []


@pytest.fixture
def folder(data, tmp_path):
    """It has the files that the manual speaks of."""
    rows = gzip.decompress((data / "tabular" / "credit_default.csv.gz").read_bytes())
    (tmp_path / "credit.csv").write_bytes(rows)
    for source in (*data.glob("*/*.gz"), ROOT / "jobs", ROOT / "conf", ROOT / "sparkcm"):
        (tmp_path / source.name).symlink_to(source)
    return tmp_path


@pytest.mark.parametrize("name", ["metrics", "python"])
def test_the_examples_of_the_reference_run(name, tmp_path):
    run_examples(ROOT / "docs" / f"{name}.md", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x, "sh") and x.stem != "money"], ids=lambda page: page.name
)
def test_a_guide_runs_and_prints_what_it_shows(page, folder):
    if page.stem == "serving":
        pytest.importorskip("mlflow", "3")
    run_examples(page, folder)


@pytest.mark.slow
def test_the_lenders_jobs_run_and_equal_a_recount_of_predict_and_of_the_sql(local_cli, folder):
    run_examples(ROOT / "docs" / "money.md", folder)
    offers = "(approve + 0.4 * small) * label * loss + {} * (refuse + 0.5 * small) * good * margin"
    retention = "label * ((none + 0.5 * small) * cost_fn + large * cost_tp) + good * spend"
    wrong = "(label != prediction) * ~review + 0.1 * review"
    for name, rows, cost in (
        ("offers", "next.csv", offers.format(1)),
        ("offers-q2", "next.csv", offers.format(0.8)),
        ("retention", "churn.csv.gz", retention),
        ("segments", "next.csv", f"({wrong}) * (label * loss + good * margin) + 20 * review"),
    ):
        model, out = folder / name, folder / f"{name}.csv"
        assert (
            local_cli("predict", model, folder / rows, "--probabilities", "--out", out).status == 0
        )
        decided = pd.read_csv(out, float_precision="round_trip").eval("good = 1 - label")
        decisions = decided["prediction"].astype(str)
        decisions = (
            decisions.mask(decided["review"], "review") if "review" in decided else decisions
        )
        sql = local_cli("export", model, "--format", "sql", "--output", "decision").out
        assert duckdb.from_df(decided).select(f"{sql} AS d").df()["d"].tolist() == list(decisions)
        decided = decided.join(pd.get_dummies(decisions, dtype=int), rsuffix="s")
        if name == "retention":
            decided = decided.eval("spend = (0.3 * small + large) * cost_fp")
        total = local_cli("evaluate", model, folder / rows, "--json").report["test"]["total"]
        assert total == pytest.approx(decided.eval(cost).sum())
    month = pd.read_csv(folder / "this_month.csv")
    spent = month["prediction"].map({"none": 0, "small": 0.3, "large": 1}) @ month["cost_fp"]
    assert 49_800 < spent <= 50_000


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks" / "README.md"], ids=lambda x: x.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        titles = re.findall("(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in titles]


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
