import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

from sparkcm.core.labels import Classes
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.policy import Policy
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.online.job import StreamJob
from sparkcm.online.retuning import Retuning
from sparkcm.online.state import State
from sparkcm.online.step import advance
from sparkcm.options.spec import Spec
from tests.frames import table_of


def test_a_streams_old_scores_move_with_its_intercepts():
    job, random = (
        StreamJob(Spec(learns=True, metric="min_recall", features=["features"])),
        np.random.default_rng(0),
    )
    state = State(job.settings)
    for share in (0.5, 0.1):
        rows = {"features": [[0.0]] * 2_000, "label": random.random(2_000) < share}
        state = advance(job, state, table_of(LocalEngine(), rows, "table"))
    assert np.median(state.learned.sample.scores[:2_000, 1]) == pytest.approx(0.1, abs=0.03)


def test_ocmos_sample_is_cut_where_the_latest_intercepts_would_put_its_rows():
    retuning, labels = Retuning(Goal.of("min_recall"), None), np.arange(200) % 2
    for intercept in (3.0, 0.0, -3.0):  # each batch separates at its own intercept
        margins = np.c_[0 * labels, intercept + labels - 0.5]
        retuning.add(softmax(margins, axis=1), labels, np.ones(200), np.array([0, intercept]))
    retuning.check(Policy.most_probable(Classes((0, 1)).with_positive(None)), np.ones(2), 600)
    assert retuning.better.decide(softmax(margins, axis=1), np.zeros(200)).tolist() == [*labels]


def test_a_stream_keeps_a_floor_under_known_priors():
    random, priors = np.random.default_rng(0), {1: 0.1}
    spec = Spec(learns=False, metric="recall", constraints=["precision >= 0.5"], priors=priors)
    job = StreamJob(spec)
    state = State(job.settings)
    for _ in range(6):
        scores = random.random(5_000)
        rows = pa.table({"probability": scores, "label": (random.random(5_000) < scores**2) + 0})
        state = advance(job, state, LocalEngine().table_of(rows))
    # Above a cut t there are (1 − t³) / 3 positives in 1 − t rows, of which a third are positive.
    cut = state.learned.policy.threshold
    hits = (1 - cut**3) / 3
    assert 0.3 * hits / (0.3 * hits + 1.35 * (1 - cut - hits)) == pytest.approx(0.5, abs=0.03)
    test = job.report(state)["test"]
    assert np.sum(test["confusion"][1]) / np.sum(test["confusion"]) == pytest.approx(0.1)
    assert test["constraints"][0]["constraint"] == "precision >= 0.5"


def test_a_stream_keeps_its_last_rule_while_no_rule_meets_the_constraints():
    job = StreamJob(
        Spec(learns=False, metric="f1", constraints=["precision >= 0.99", "recall >= 0.99"])
    )
    scores = np.linspace(0, 1, 500)
    rows = pa.table(
        {"probability": scores, "label": (np.random.default_rng(0).random(500) < scores) + 0}
    )
    report = job.report(advance(job, State(job.settings), LocalEngine().table_of(rows)))
    assert "infeasible" in [each["code"] for each in report["warnings"]]
    assert [each["verdict"] for each in report["test"]["constraints"]] == ["missed", "missed"]
