"""Rules with review, amounts or ordered cuts decide alike in memory, as JSON and as SQL."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import sparkcm
from tests.core.rules.test_sql import in_duckdb, in_spark, in_sqlite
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
@pytest.mark.parametrize(
    ("run", "dialect"),
    [(in_sqlite, "standard"), (in_sqlite, "sqlite"), (in_duckdb, "duckdb"), (in_spark, "spark")],
)
def test_sql_gives_each_output(spark, brief, run, dialect):
    rule = rule_for(brief)
    wanted = decided_by(rule, brief)[:300]
    assert wanted["prediction"].nunique() > 1
    for output in ["prediction"] if brief == "cuts" else wanted.columns:
        sql = rule.to_sql(BRIEFS[brief][0], group="region", dialect=dialect, output=output)
        found = [float(row[0]) for row in run(ROWS[:300], sql, spark)]
        np.testing.assert_allclose(found, wanted[output].astype(float), 1e-9, 1e-9, err_msg=output)


def test_one_row_is_decided_as_it_is_among_many():
    rule, row = rule_for("queue"), ROWS.iloc[7]
    one = rule.decide(row["log_odds"], columns={"line": row["line"], "margin": row["margin"]})
    assert one.iloc[0].tolist() == decided_by(rule, "queue").iloc[7].tolist()
