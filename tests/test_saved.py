"""What earlier releases saved must open for good. Never edit or regenerate these samples."""

import json

import pandas as pd
import pytest

import sparkcm
from tests.conftest import ROOT

SAVED = ROOT / "tests" / "saved"


@pytest.mark.parametrize(
    ("model", "rows"),
    [("dense-1", "rows.csv"), ("scores-1", "rows.csv"), ("sparse-1", "rows.libsvm")],
)
def test_a_saved_folder_decides_as_it_did(cli, tmp_path, model, rows):
    report = json.loads((SAVED / model / "report.json").read_text())
    assert sparkcm.load(SAVED / model).report.to_dict() == report
    assert cli("predict", SAVED / model, SAVED / rows, "--out", tmp_path / "out.csv").status == 0
    decided = pd.read_csv(tmp_path / "out.csv")
    counts = pd.crosstab(decided["label"], decided["prediction"])
    assert counts.to_numpy().tolist() == report["test"]["confusion"]


def test_a_saved_estimator_keeps_its_params(spark):
    estimator = sparkcm.TunedClassifier.load(str(SAVED / "estimator-1"))
    assert (estimator.getMetric(), estimator.getCosts()) == ("cost", {1: {0: 5.0}})
    assert estimator.getClassifier().getMaxDepth() == 3
