from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import sparkcm
from sparkcm.core.metrics.label_sets import SET_METRICS
from sparkcm.core.scores import set_sample as sample
from sparkcm.core.search.label_sets import curves
from sparkcm.options.spec import Spec
from tests.label_sets import reference, scored


def value(rule):
    return rule.report.metrics()["tuning_value"]


def rates(truth, decided, weights=1.0, axis=0):
    def total(cells):
        return (cells * np.reshape(weights, (-1, 1))).sum(axis=axis)

    hits, true, given_, every = map(total, (truth * decided, truth, decided, np.ones(truth.shape)))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {
            "f1": 2 * hits / (true + given_),
            "recall": hits / true,
            "precision": hits / given_,
            "gmean": np.sqrt(hits / true * (every - true - given_ + hits) / (every - true)),
            "loss": (true + given_ - 2 * hits) / every,
            "predicted_rate": given_ / every,
        }
    return {name: np.nan_to_num(each) for name, each in found.items()}


def cuts_of(scores):
    return [*np.unique(scores[scores > 0]), 2]


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 9]), st.sampled_from([None, 2]), st.booleans())
def test_thresholds_are_the_best_of_all(seed, digits, kept, is_weighted):
    scores, truth = scored(40, 4, seed, digits, kept)
    weights = np.random.default_rng(seed).integers(0, 4, 40) if is_weighted else np.ones(40)
    pooled = [rates(truth, scores >= cut, weights, None) for cut in cuts_of(scores)]
    apart = [rates(truth, scores >= cut, weights) for cut in cuts_of(scores)]
    best = {
        "micro_f1": max(x["f1"] for x in pooled),
        "hamming_loss": min(x["loss"] for x in pooled),
    }
    for name in ("f1", "recall", "precision", "gmean"):
        best[f"macro_{name}"] = np.max([x[name] for x in apart], axis=0).mean()
    for metric, expected in best.items():
        assert value(sparkcm.tune(scores, truth, metric, weights=weights)) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("driver_rows", [0, 200_000])
@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1", "macro_gmean"])
@pytest.mark.parametrize("constraints", [[], ["precision(class=*) >= 0.6"]])
def test_refining_bins_finds_what_sorting_all_scores_does(
    monkeypatch, metric, driver_rows, constraints
):
    scores, truth = scored(3_000)
    exact = sparkcm.tune(scores, truth, metric, constraints=constraints)
    monkeypatch.setattr(curves, "_FEW_SCORES", 0)
    monkeypatch.setattr(curves, "_BINS_AN_OWNER", 8)
    monkeypatch.setattr(Spec, "driver_rows", lambda self: driver_rows)
    binned = sparkcm.tune(scores, truth, metric, constraints=constraints)
    is_coupled = constraints and metric == "micro_f1"
    assert value(binned) == pytest.approx(value(exact), abs=1e-3 if is_coupled else 1e-12)
    assert binned.report.metrics()["passes"] > 3


@pytest.mark.parametrize("top", [None, 2])
@pytest.mark.parametrize("metric", SET_METRICS)
def test_the_report_equals_scikit_learn_and_beats_the_baseline(metric, top):
    scores, truth = scored(kept=3)
    truth[:, 4], truth[:5] = 0, 0
    weights = np.random.default_rng(1).random(len(truth))
    rule = sparkcm.tune(scores, truth, metric, top=top, weights=weights)
    decided, figures = rule.predict(scores), rule.report.metrics()
    assert figures["tuning_value"] == pytest.approx(reference(metric, truth, decided, weights))
    usual = scores >= (np.sort(scores)[:, [-top]] if top else 0.5)
    assert figures["tuning_baseline"] == pytest.approx(reference(metric, truth, usual, weights))
    gain = SET_METRICS[metric].sign * (figures["tuning_value"] - figures["tuning_baseline"])
    assert round(gain, 12) >= 0  # the two sums add the same weights in different orders
    assert top is None or set(decided.sum(axis=1)) == {top}


def test_each_row_gets_the_set_of_greatest_expected_f1():
    scores, _ = scored(30, 5)
    rule = sparkcm.Rule.from_json(
        '{"format": "sparkcm.label_rule", "version": 1, "classes": [0, 1, 2, 3, 4], '
        '"kind": "expected_f1", "odds": 1}'
    )
    sets = np.array(list(product([0, 1], repeat=5)))
    chances = np.where(sets[None], scores[:, None], 1 - scores[:, None]).prod(axis=2)
    f1 = 2 * sets @ sets.T / np.maximum(sets.sum(axis=1)[:, None] + sets.sum(axis=1), 1)
    assert (rule.predict(scores) == sets[(chances @ f1).argmax(axis=1)]).all()


def test_top_k_for_macro_recall_is_near_the_best_that_the_true_probabilities_allow():
    scores, truth = scored(20_000, 8)
    gains = scores / scores.mean(axis=0)
    best = rates(truth, gains >= np.sort(gains)[:, [-2]])["recall"].mean()
    rule = sparkcm.tune(scores, truth, "macro_recall", top=2)
    assert value(rule) > max(best - 0.002, rule.report.metrics()["tuning_baseline"] + 0.02)


def test_a_row_with_too_few_scores_is_made_up_to_k():
    scores, truth = scored(kept=1)
    scores[:9] = 0
    decided = sparkcm.tune(sparse.csr_array(scores), truth, "macro_f1", top=3).predict(scores)
    assert set(decided.sum(axis=1)) == {3}
    assert decided[scores > 0].all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("metric", "constraint"),
    [
        ("micro_f1", "precision >= 0.75"),
        ("micro_f1", "predicted_rate <= 0.1"),
        ("macro_f1", "recall(class=*) >= 0.9"),
        ("macro_f1", "precision >= 0.75"),
        ("macro_recall", "predicted_rate <= 0.3"),
        ("micro_f1", "recall(class=*) >= 0.8"),
    ],
)
def test_constrained_thresholds_against_every_combination(metric, constraint, seed):
    scores, truth = scored(150, 2, seed, digits=1)
    scores, (name, sign, bound) = scores.clip(0.05), constraint.split()
    is_shared = metric == "micro_f1" and "*" not in name

    def is_met(decided):
        found = rates(truth, decided, axis=0 if "*" in name else None)[name.split("(")[0]]
        return np.all((found - float(bound)) * (1 if sign == ">=" else -1) > -1e-12)

    def merit(decided):
        return rates(truth, decided, axis=0 if "macro" in metric else None)[metric[6:]].mean()

    pairs = [x for x in product(cuts_of(scores), repeat=2) if not is_shared or x[0] == x[1]]
    best = max(merit(scores >= pair) for pair in pairs if is_met(scores >= pair))
    decided = sparkcm.tune(scores, truth, metric, constraints=[constraint]).predict(scores)
    is_exact = is_shared or ("macro" in metric and "*" in name)
    assert is_met(decided)
    assert merit(decided) == pytest.approx(best, abs=1e-12 if is_exact else 0.01)


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize(
    ("metric", "top", "constraint", "name", "labels"),
    [
        ("micro_f1", 2, "recall(class=*) >= 0.68", "recall", slice(None)),
        ("macro_f1", 2, "recall(class=4) >= 0.9", "recall", 4),
        ("macro_recall", 2, "precision(class=4) >= 0.4", "precision", 4),
        ("macro_f1", 2, "predicted_rate(class=*) >= 0.35", "predicted_rate", slice(None)),
        ("sample_f1", None, "recall(class=*) >= 0.9", "recall", slice(None)),
    ],
)
def test_floors_hold_on_all_rows(monkeypatch, is_sampled, metric, top, constraint, name, labels):
    scores, truth = scored(2_000)
    free = sparkcm.tune(scores, truth, metric, top=top).predict(scores)
    monkeypatch.setattr(Spec, "driver_rows", lambda self: 500 if is_sampled else 10**6)
    decided = sparkcm.tune(scores, truth, metric, top=top, constraints=[constraint]).predict(scores)
    floor = float(constraint.split()[-1])
    assert np.min(rates(truth, free)[name][labels]) < floor
    assert floor <= np.min(rates(truth, decided)[name][labels]) + 1e-12 < floor + 0.06


@pytest.mark.parametrize("top", [None, 1])
def test_bounds_out_of_reach_are_refused(top):
    with pytest.raises(sparkcm.InfeasibleError, match="precision >= 0"):
        sparkcm.tune(
            *scored(), "micro_f1", top=top, constraints=["recall >= 0.9", "precision >= 0.95"]
        )


def test_shrunken_thresholds_do_better_on_new_rows_where_labels_are_rare():
    fresh, gains = scored(5_000, 20, seed=99), []
    for seed in range(4):
        rules = (
            sparkcm.tune(*scored(150, 20, seed), "macro_f1", solver=solver)
            for solver in ("threshold", "smoothed")
        )
        exact, smooth = (rates(fresh[1], x.predict(fresh[0]))["f1"].mean() for x in rules)
        gains.append(smooth - exact)
    assert min(gains) > 0.005


@pytest.mark.parametrize("top", [None, 2])
def test_the_order_of_the_rows_changes_nothing(monkeypatch, top):
    monkeypatch.setattr(sample, "_FEWEST_SCORES", 2_000)
    monkeypatch.setattr(sample, "_SCORES_A_LABEL", 1)
    scores, truth = scored(1_500)
    rules = [sparkcm.tune(scores[::x], truth[::x], "macro_f1", top=top) for x in (1, -1)]
    assert rules[0] == rules[1]
    assert rules[0].report.to_dict()["tuning"] == rules[1].report.to_dict()["tuning"]


def test_intervals_cover_the_true_value_and_widen_with_repeated_ids():
    rule = sparkcm.tune(*scored(), "micro_f1")
    true = rule.evaluate(*scored(100_000, seed=100), "micro_f1").metrics()["test_value"]
    found = [rule.evaluate(*scored(300, seed=x), "micro_f1").metrics() for x in range(1, 61)]
    assert 52 <= sum(each["test_low"] < true < each["test_high"] for each in found) <= 60
    scores, truth = scored(2_000)
    by_id = rule.evaluate(
        scores, np.repeat(truth[:20], 100, 0), "micro_f1", ids=np.arange(2_000) // 100
    )
    by_row = rule.evaluate(scores, np.repeat(truth[:20], 100, 0), "micro_f1")
    assert np.ptp(by_id.to_dict()["test"]["interval"]) > 3 * np.ptp(
        by_row.to_dict()["test"]["interval"]
    )
