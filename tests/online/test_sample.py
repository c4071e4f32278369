import numpy as np
import pytest
from scipy.special import softmax

from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.rules.policy import Policy
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.online.job import StreamJob
from sparkcm.online.retuning import Retuning
from sparkcm.online.state import State
from sparkcm.online.step import advance
from sparkcm.pipeline.spec import Spec
from tests.frames import table_of


def test_a_streams_old_scores_move_with_its_intercepts():
    job, random = (
        StreamJob(Spec(learns=True, metric="min_recall"), ("features",)),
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
