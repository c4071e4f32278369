"""Rules with review, amounts or ordered cuts decide alike in memory, as JSON and as SQL."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import sparkcm
from tests.databases import DIALECTS
from tests.priced_loans import COSTS, loans
from tests.problems import calibrated

ROWS = loans(1_500, 0)
MANY, TEAMS = calibrated(len(ROWS), 4, 0)
ROWS = ROWS.assign(
    **{f"p{i}": (MANY**2 / (MANY**2).sum(axis=1, keepdims=True))[:, i] for i in range(4)},
    log_odds=3 * logit(ROWS["score"]),
    grade=np.digitize(ROWS["debt"] + ROWS["margin"] / 40, [-0.5, 0.5, 1.5]),
    team=TEAMS,
)
EACH = ["p0", "p1", "p2", "p3"]
CAP = ["review_rate <= 10%"]
OF_TEAMS = {i: {j: "line" if i == 3 else 20 for j in range(4) if j != i} for i in range(4)}
OF_ACTIONS = {0: {"8": "0.3 * margin", "9": "margin"}, 1: {"7": "line", "8": "0.4 * line"}}
BY_REGION = {"groups": ROWS["region"], "group_rule": "per_group"}
BRIEFS = {
    "band": (["score"], "label", "f1", {"constraints": CAP}),
    "bands": (["score"], "label", "f1", {"constraints": CAP, **BY_REGION}),
    "amounts": (["score"], "label", "cost", {"costs": COSTS}),
    "queue": (["log_odds"], "label", "cost", {"costs": COSTS, "constraints": CAP}),
    "teams": (EACH, "team", "cost", {"costs": OF_TEAMS, "constraints": CAP}),
    "macro": (EACH, "team", "macro_f1", {"constraints": CAP}),
    "cutoffs": (
        *(EACH, "team", "review_rate"),
        {"constraints": ["precision(class=*, automatic=true) >= 0.8"]},
    ),
    "actions": (["score"], "label", "cost", {"costs": OF_ACTIONS, "actions": ["7", "8", "9"]}),
    "cuts": (["debt"], "grade", "quadratic_kappa", {}),
}


@cache
def rule_for(brief):
    names, label, metric, options = BRIEFS[brief]
    amounts = {"columns": ROWS} if "costs" in options else {}
    return sparkcm.tune(ROWS[names].to_numpy(), ROWS[label], metric, **options, **amounts)


def decided_by(rule, brief):
    return rule.decide(ROWS[BRIEFS[brief][0]].to_numpy(), groups=ROWS["region"], columns=ROWS)


@pytest.mark.parametrize("brief", BRIEFS)
def test_json_keeps_every_decision(brief):
    rule = rule_for(brief)
    restored = sparkcm.Rule.from_json(rule.to_json())
    pd.testing.assert_frame_equal(decided_by(restored, brief), decided_by(rule, brief))
    assert str(restored) == str(rule)
    assert "<h2>Rule</h2>" in rule.report.to_html()


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("brief", BRIEFS)
@pytest.mark.parametrize(("database", "dialect"), DIALECTS)
def test_sql_gives_each_output(in_sql, brief, database, dialect):
    rule = rule_for(brief)
    wanted = decided_by(rule, brief)[:300]
    assert wanted["prediction"].nunique() > 1
    for output in ["prediction"] if brief in ("cuts", "actions") else wanted.columns:
        sql = rule.to_sql(BRIEFS[brief][0], group="region", dialect=dialect, output=output)
        found = list(map(float, in_sql(database, ROWS[:300], sql)))
        np.testing.assert_allclose(found, wanted[output].astype(float), 1e-9, 1e-9, err_msg=output)


@pytest.mark.parametrize("dialect", ["standard", "postgresql"])
@pytest.mark.parametrize("logits", [False, True])
def test_postgresql_decides_extreme_scores(in_sql, dialect, logits):
    """Its POWER and EXP raise an error where others give 0 or infinity."""
    scores = np.log(ROWS[EACH]) / 4 if logits else ROWS[EACH] ** 0.25
    scores = scores if logits else scores.div(scores.sum(axis=1), axis=0)
    options = {"costs": OF_TEAMS, "columns": ROWS, "logits": logits}
    rule = sparkcm.tune(scores.to_numpy(), ROWS["team"], "cost", **options)
    extreme = [[1, 1e-200, 0, 5e-324], [1e-310, 1e-100, 0.5, 0.5]]
    extreme = [[900, -900, 0, 1], [-1e30, 0, 1e30, 5]] if logits else extreme
    rows = pd.DataFrame(extreme, columns=EACH, dtype=float).assign(line=50.0)
    sql = rule.to_sql(EACH, dialect=dialect)
    assert "POWER" in sql
    assert in_sql("postgresql", rows, sql) == rule.predict(extreme, columns=rows).tolist()


def test_one_row_is_decided_as_it_is_among_many():
    rule, row = rule_for("queue"), ROWS.iloc[7]
    one = rule.decide(row["log_odds"], columns={"line": row["line"], "margin": row["margin"]})
    assert one.iloc[0].tolist() == decided_by(rule, "queue").iloc[7].tolist()
