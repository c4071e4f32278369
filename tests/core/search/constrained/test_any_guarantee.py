"""`confidence` and intervals where one threshold on independent rows is not the case."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import sparkcm
from tests.problems import calibrated, value

DRAWS, FEWEST_HELD = 30, 26  # at 95%, fewer hold in under 2% of seeds
MANY_OR_FEW = [pytest.param(15, 13, marks=pytest.mark.slow), (3, 2)]


def customers(count, seed, visits=10):
    """A customer's visits share their label, and nearly their score."""
    random = np.random.default_rng(seed)
    margins = random.normal(-1, 2, count)
    labels = (random.random(count) < expit(margins)).astype(int)
    ids = np.repeat(np.arange(count), visits)
    return expit(margins[ids] + random.normal(0, 0.1, len(ids))), labels[ids], ids


def held(metric, floor, population, rules):
    """In how many draws the floor holds; and by how much on average."""
    slack = np.array([value(metric, rule, *population) - floor for rule in rules])
    return (slack >= 0).sum(), slack.mean()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("metric", "bounded"), [("recall", "precision"), ("precision", "recall")])
def test_a_floor_holds_where_customers_repeat(metric, bounded):
    options = {"constraints": [f"{bounded} >= 0.7"], "confidence": 0.95}
    samples = (customers(1_500, seed) for seed in range(1, DRAWS + 1))
    rules = [sparkcm.tune(p, y, metric, ids=ids, **options) for p, y, ids in samples]
    count, slack = held(bounded, 0.7, customers(200_000, 0, visits=1)[:2], rules)
    assert count >= FEWEST_HELD
    assert slack < 0.1


def test_intervals_cover_where_customers_repeat():
    rule = sparkcm.Rule.from_threshold(0.4)
    true, covered = value("f1", rule, *customers(400_000, 0, visits=1)[:2]), []
    for seed in range(1, 61):
        scores, labels, ids = customers(300, seed)
        low, high = rule.evaluate(scores, labels, "f1", ids=ids).to_dict()["test"]["interval"]
        covered.append(low <= true <= high)
    assert sum(covered) >= 53


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("draws", "fewest"), MANY_OR_FEW)
@pytest.mark.parametrize(
    ("bounded", "floor"),
    [("recall(class=2)", 0.6), ("precision(class=0)", 0.9), ("min_recall", 0.55)],
)
def test_a_floor_holds_with_many_classes(bounded, floor, draws, fewest):
    """A refusal counts as a failure. The rarest class has about 460 rows."""
    options, rules = {"constraints": [f"{bounded} >= {floor}"], "confidence": 0.95}, []
    for seed in range(1, draws + 1):
        with suppress(sparkcm.InfeasibleError):
            rules.append(sparkcm.tune(*calibrated(4_000, 3, seed), "accuracy", **options))
    count, slack = held(bounded, floor, calibrated(200_000, 3, 0), rules)
    assert count >= fewest
    assert slack < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("draws", "fewest"), MANY_OR_FEW)
def test_a_gap_holds_with_a_threshold_for_each_group(draws, fewest):
    def people(rows, seed):
        random = np.random.default_rng(seed)
        groups = random.integers(0, 2, rows)
        scores = expit(random.normal(groups * 1.5 - 1.5, 1.5))
        return scores, 1 * (random.random(rows) < scores), groups

    fresh, _, members = people(200_000, 0)
    options = {"constraints": ["demographic_parity <= 0.1"], "group_rule": "per_group"}
    gaps = []
    for scores, labels, groups in (people(5_000, seed) for seed in range(1, draws + 1)):
        rule = sparkcm.tune(scores, labels, "accuracy", groups=groups, confidence=0.95, **options)
        gaps.append(np.ptp(pd.Series(rule.predict(fresh, groups=members)).groupby(members).mean()))
    assert sum(np.array(gaps) <= 0.1) >= fewest
    assert np.mean(gaps) > 0.05


def test_precision_holds_under_known_priors():
    population = calibrated(300_000, 2, 0)
    options = {"constraints": ["precision >= 0.6"], "priors": {1: population[1].mean()}}
    rules = []
    for scores, labels in (calibrated(20_000, 2, seed) for seed in range(1, DRAWS + 1)):
        kept = (labels == 1) | (np.arange(len(labels)) % 5 == 0)
        rules.append(sparkcm.tune(scores[kept], labels[kept], "recall", confidence=0.95, **options))
    count, slack = held("precision", 0.6, population, rules)
    assert count >= FEWEST_HELD
    assert slack < 0.08


@pytest.mark.quick_cases(1)
def test_each_engine_honours_ids(cli, tmp_path):
    scores, labels, ids = customers(600, 1)
    pd.DataFrame({"p": scores, "label": labels, "who": ids}).to_parquet(tmp_path / "rows.parquet")
    flags = ["--scores", "p", "--metric", "precision", "--constraint", "recall >= 0.7", "--json"]
    flags += ["--confidence", 0.95, "--test-fraction", 0, "--overwrite"]
    arguments = "tune", tmp_path / "rows.parquet", *flags, "--out", tmp_path / "m"
    plain, careful = (cli(*arguments, *more).report["tuning"] for more in ([], ["--id", "who"]))
    assert careful["constraints"][0]["value"] > plain["constraints"][0]["value"] + 0.02
    assert np.diff(careful["interval"]) > 2 * np.diff(plain["interval"])
