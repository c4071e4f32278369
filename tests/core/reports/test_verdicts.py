"""One judge: what is said of a rule is the same in a report, a comparison and a monitor."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef

import sparkcm
from sparkcm.core.reports.verdicts import with_digits

COSTS = "--metric", "cost", "--cost", 1, 0, "amount", "--cost", 0, 1, 1


def scored(rows, seed=0):
    random = np.random.default_rng(seed)
    p = random.beta(1, 3, rows)
    label, amount = (random.random(rows) < p).astype(int), random.uniform(1, 9, rows)
    return pd.DataFrame({"p": p, "label": label, "amount": amount, "day": np.arange(rows) % 4})


def tuned(cli, folder, rows, *flags):
    rows.to_csv(folder / "rows.csv", index=False)
    return cli(
        "tune", folder / "rows.csv", "--scores", "p", "--out", folder / "m", "--json", *flags
    ).report


@pytest.mark.parametrize(
    ("bound", "verdict", "met"),
    [(0.6, "met", True), (0.79, "close", True), (0.81, "close", False), (0.95, "missed", False)],
)
def test_the_verdict_says_where_the_interval_lies(bound, verdict, met):
    scores, labels = np.repeat([0.9, 0.1, 0.1], [80, 20, 100]), np.repeat([1, 0], 100)
    report = sparkcm.Rule.from_threshold(0.5).evaluate(
        scores, labels, "f1", constraints=[f"recall >= {bound}"]
    )
    (found,) = report.to_dict()["test"]["constraints"]
    assert (found["value"], found["verdict"], found["met"]) == (0.8, verdict, met)


def test_rows_that_cannot_tell_give_no_figure():
    report = sparkcm.Rule.from_threshold(0.5).evaluate(
        [0.1] * 9, [0] * 9, "recall", constraints=["recall >= 0.5"]
    )
    (found,) = report.to_dict()["test"]["constraints"]
    assert (found["value"], found["verdict"], found["met"]) == (None, "unknown", None)
    assert "unknown" in str(report)


def test_a_narrow_miss_shows_its_digits():
    assert float(with_digits(0.0300004, 0.03)) > 0.03


@pytest.mark.parametrize("cap", [[], ["--limit", 9, "--per", "day"]], ids=["no cap", "a cap"])
def test_a_model_against_itself_differs_by_nothing(cli, tmp_path, cap):
    tuned(
        cli,
        tmp_path,
        scored(1_500),
        *COSTS,
        "--constraint",
        "review_rate <= 9%",
        "--review-cost",
        0.1,
    )
    model = tmp_path / "m"
    test = cli("evaluate", model, tmp_path / "rows.csv", "--against", model, *cap, "--json").report[
        "test"
    ]
    assert test["baseline"] == pytest.approx(test["value"], abs=1e-12)


def test_the_review_rate_is_of_all_rows(cli, tmp_path):
    rows = scored(2_000)
    rows["label"] = rows.label.astype("Int64").mask(rows.p.between(0.15, 0.4) & (rows.day > 0))
    flags = "--constraint", "review_rate <= 3%", "--review-cost", 0.1, "--skip-invalid"
    (found,) = tuned(cli, tmp_path, rows, *COSTS, *flags)["tuning"]["constraints"]
    reviewed = sparkcm.load(tmp_path / "m").decide(rows)["review"].mean()
    assert found["value"] == pytest.approx(reviewed)
    assert reviewed <= 0.03


def test_labels_of_approved_rows_overrule_the_estimate(cli, tmp_path):
    tuned(cli, tmp_path, scored(4_000), "--metric", "specificity", "--constraint", "npv >= 0.85")
    later = scored(4_000, seed=1)
    approved = sparkcm.load(tmp_path / "m").predict(later) == 0
    worse = later.label.mask(later.day == 0, 1)
    later.assign(label=worse.astype("Int64").where(approved)).to_csv(
        tmp_path / "later.csv", index=False
    )
    (period,) = cli("monitor", tmp_path / "m", tmp_path / "later.csv", "--json").report["periods"]
    (npv,) = period["constraints"]
    assert (npv["value"], npv["verdict"]) == (pytest.approx(1 - worse[approved].mean()), "missed")


@pytest.mark.parametrize("seed", range(3))
def test_weighted_mcc_with_review_beats_no_review(seed):
    rows = scored(800, seed)
    rule = sparkcm.tune(
        rows.p, rows.label, "mcc", constraints=["review_rate <= 5%"], weights=rows.amount / 7
    )
    decided = rule.decide(rows.p)
    final = np.where(decided["review"], rows.label, decided["prediction"])
    plain = sparkcm.tune(rows.p, rows.label, "mcc", weights=rows.amount).predict(rows.p)
    ours, theirs = (
        matthews_corrcoef(rows.label, x, sample_weight=rows.amount) for x in (final, plain)
    )
    assert ours > theirs


def test_confidence_with_weights_holds_in_the_population():
    held = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        p = random.random(3_000)
        rule = sparkcm.tune(
            p,
            random.random(3_000) < p,
            "recall",
            constraints=["fpr <= 0.2"],
            confidence=0.9,
            weights=random.lognormal(0, 0.7, 3_000),
        )
        held.append((1 - rule.threshold) ** 2)  # the true rate
    assert np.mean(np.array(held) <= 0.2) >= 0.87
    assert np.mean(held) > 0.14


@pytest.mark.slow
def test_confidence_in_a_gap_holds_and_is_never_refused_with_room():
    gaps = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        groups = random.integers(2, size=10_000)
        p = random.random(10_000) ** (1 + groups)
        rule = sparkcm.tune(
            p,
            random.random(10_000) < p,
            "f1",
            constraints=["demographic_parity <= 0.05"],
            confidence=0.95,
            groups=groups,
            group_rule="per_group",
        )
        even = np.linspace(0, 1, 2_001)
        rates = [rule.predict(even ** (1 + g), groups=np.full(2_001, g)).mean() for g in (0, 1)]
        gaps.append(abs(rates[0] - rates[1]))
        assert 0.3 < rates[0] < 0.9
    assert max(gaps) <= 0.05


def test_micro_f1_takes_a_threshold_for_each_label_only_where_that_helps():
    random = np.random.default_rng(0)
    scores = random.beta(0.4, [1, 2, 8, 20], (6_000, 4))
    truth = random.random(scores.shape) < scores
    calibrated = sparkcm.tune(scores, truth, "micro_f1")
    bent = scores ** [2, 1, 0.3, 0.1]
    value = f1_score(truth, sparkcm.tune(bent, truth, "micro_f1").predict(bent), average="micro")
    assert calibrated.threshold is not None
    assert value >= calibrated.report.to_dict()["tuning"]["value"] - 0.002
