"""The rules for actions, budgets and groups, against linear programmes over single rows."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sparkcm import InfeasibleError
from tests.actions.problems import ACTIONS, COSTS, SPEND, Exact, loans, prices

pytestmark = pytest.mark.filterwarnings("ignore::sparkcm.SparkcmWarning")

SEEDS, NEAR = st.integers(0, 10_000), 1e-3
TWO_WAY = {0: {1: "margin"}, 1: {0: "loss"}}
few = settings(max_examples=4, deadline=None, phases=[Phase.generate])


def expected(problem):
    return np.einsum("rt,rta->ra", problem.chances, prices(problem.frame)[0])


def assert_near(tuning, optimum):
    assert all(each["met"] for each in tuning["constraints"])
    assert optimum * (1 - 1e-6) <= tuning["value"] <= optimum * (1 + NEAR)


@few
@given(SEEDS, st.floats(0.05, 0.2), st.floats(0.05, 0.08), st.booleans())
def test_a_rate_and_a_share(seed, refused, defaults, randomized):
    problem = Exact(loans(seed, 300 if randomized else 3_000))
    is_action, p = np.eye(3)[:, None] + np.zeros((len(problem.frame), 1)), problem.chances[:, 1:]
    optimum = problem.least(
        expected(problem), [is_action[2] - refused, is_action[0] * (p - defaults)]
    )
    bounds = [f"rate(action=refuse) <= {refused}", f"share(class=1, action=approve) <= {defaults}"]
    options = {"actions": ACTIONS, "costs": COSTS, "randomized": randomized}
    assert_near(problem.tune("cost", constraints=bounds, **options), optimum)


@few
@given(SEEDS, st.floats(30, 200), st.booleans())
def test_a_mean_spend(seed, most, randomized):
    problem = Exact(loans(seed, 300 if randomized else 3_000))
    optimum = problem.least(expected(problem), [prices(problem.frame)[1] - most])
    options = {"actions": ACTIONS, "costs": COSTS, "spend": SPEND, "randomized": randomized}
    assert_near(problem.tune("cost", constraints=[f"spend <= {most}"], **options), optimum)


@few
@given(SEEDS, st.floats(0.7, 0.9), st.floats(0.02, 0.1), st.booleans())
def test_a_recall_floor_and_a_review_capacity_in_each_group(seed, floor, capacity, randomized):
    """A rule that draws nothing leaves a few rows' worth at each of six bounds, so has more."""
    problem = Exact(loans(seed, 300 if randomized else 12_000))
    losses = np.column_stack([expected(problem)[:, [0, 2]], np.full(len(problem.frame), 5.0)])
    bounds, p = [], problem.chances[:, 1:]
    for segment in ("north", "south", "west"):
        inside = (problem.frame["segment"] == segment).to_numpy()[:, None]
        bounds += [inside * p * (floor - np.array([0, 1, 1])), inside * (np.eye(3)[2] - capacity)]
    tuning = problem.tune(
        "cost",
        constraints=[f"recall(group=*) >= {floor}", f"review_rate(group=*) <= {capacity}"],
        costs=TWO_WAY,
        review_cost=5,
        groups=problem.groups(),
        group_rule="per_group",
        randomized=randomized,
    )
    assert_near(tuning, problem.least(losses, bounds))


@pytest.mark.parametrize("costs", [TWO_WAY, {0: {1: 100}, 1: {0: 600}}], ids=["amounts", "fixed"])
@settings(few, max_examples=2)
@given(SEEDS, st.floats(0.01, 0.03))
def test_a_gap_in_precision(costs, seed, gap):
    problem = Exact(loans(seed, 200))
    losses = (
        expected(problem)[:, [0, 2]] if costs is TWO_WAY else problem.chances[:, ::-1] * [600, 100]
    )
    alerts, p = np.eye(2)[1], problem.chances[:, 1:]
    groups = [
        (problem.frame["segment"] == x).to_numpy()[:, None] for x in ("north", "south", "west")
    ]

    def within(low):
        bounds = [x * alerts * side for x in groups for side in (low - p, p - low - gap)]
        return problem.least(losses, [*bounds, *(1e-6 - x * alerts for x in groups)]) or np.inf

    coarse = min(np.linspace(0.1, 0.4, 31), key=within)
    optimum = min(map(within, coarse + np.linspace(-0.01, 0.01, 41)))
    options = {"groups": problem.groups(), "group_rule": "per_group", "randomized": True}
    tuning = problem.tune("cost", constraints=[f"gap(precision) <= {gap}"], costs=costs, **options)
    assert tuning["constraints"][0]["met"]
    assert tuning["value"] == pytest.approx(optimum, rel=NEAR)


@pytest.mark.parametrize("group_rule", ["shared", "per_group"])
def test_an_infeasible_floor_names_its_group_and_a_bound_that_can_be_had(group_rule):
    problem = Exact(loans(0, 600))
    options = {"groups": problem.groups(), "group_rule": group_rule}
    with pytest.raises(
        InfeasibleError, match=r"closest attainable precision\(group=west\)"
    ) as error:
        problem.tune("recall", constraints=["precision(group=*) >= 0.5"], **options)
    best = problem.frame.query("segment == 'west'")["p"].max()
    assert 0.995 * best <= error.value.closest <= best
    nearest = [f"precision(group=west) >= {error.value.closest}"]
    assert problem.tune("recall", constraints=nearest, **options)["constraints"][0]["met"]
