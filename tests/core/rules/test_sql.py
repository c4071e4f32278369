import sqlite3

import numpy as np
import pandas as pd
import pytest

import sparkcm
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy
from sparkcm.rule import policy_of
from tests.databases import DIALECTS
from tests.engines.spark.test_decisions import rule_of

AWKWARD = ["it's", 'a "b" `c`', "back\\slash ${x}", "two words.dotted"]


def rule_from(*parts):
    return sparkcm.Rule(Policy(*parts))


def awkward(rule):
    """The same rule for classes with awkward names, and other rules in two awkward groups."""
    labels = tuple(f"{AWKWARD[i % 4]}{i}" for i in range(len(rule.classes)))
    (mixture,) = policy_of(rule).mixtures
    return rule_from(Classes(labels), (mixture, Mixture(mixture.atoms[-1:])), tuple(AWKWARD[1:3]))


RULES = {
    "threshold": rule_from(Classes((False, True)), (Mixture((Threshold(0.3, 1),)),)),
    "weights": rule_of("weights", 4, 1),
    "loss": rule_of("loss", 4, 1),
    "mixture": rule_of("offsets", 3, 3),
    "groups": awkward(rule_of("loss", 3, 2)),
}


def rows_for(rule):
    """Tenths, which tie often and round differently in another order of addition."""
    random, count = np.random.default_rng(0), len(rule.classes)
    scores = random.multinomial(10, np.full(count, 1 / count), 300) / 10
    names = [f"{AWKWARD[i % 4].replace('$', '')}{i}" for i in range(count)]
    table = pd.DataFrame(scores, columns=names)
    table["u"], table["order"] = random.random(300), random.choice(AWKWARD[1:3], 300)
    wanted = rule.predict(scores, table["u"], table["order"]).tolist()
    table.loc[0, names[-1]] = None
    return table, names, [None, *wanted[1:]]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("database", "dialect"), DIALECTS)
def test_each_engine_decides_as_the_rule_does(in_sql, name, database, dialect):
    table, names, wanted = rows_for(RULES[name])
    sql = RULES[name].to_sql(names, draw="u", group="order", dialect=dialect)
    assert in_sql(database, table, sql) == wanted


@pytest.mark.parametrize(
    ("database", "name", "dialect"),
    [
        *((each, "Fraud_Score", "standard") for each in ("sqlite", "duckdb", "spark")),
        ("postgresql", "amount", "standard"),
        ("postgresql", "Fraud_Score", "postgresql"),
    ],
)
def test_plain_names_and_single_precision(in_sql, database, name, dialect):
    table = pd.DataFrame({name: np.float32([0.1, 0.7, 0.9])})
    sql = sparkcm.Rule.from_threshold(0.7, ["no", "yes"]).to_sql(name, dialect=dialect)
    assert in_sql(database, table, sql) == ["no", "no", "yes"]  # float32's 0.7 is less


def test_a_misspelt_column_is_an_error_in_sqlite(in_sql):
    sql = sparkcm.Rule.from_threshold(0.5).to_sql("scroe", dialect="sqlite")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sql("sqlite", pd.DataFrame({"score": [0.1]}), sql)


def test_columns_named_in_another_order_than_the_classes_are_refused():
    with pytest.raises(sparkcm.SparkcmError, match="Reorder the columns"):
        sparkcm.Rule.from_threshold(0.5, ["fraud", "ok"]).to_sql(["p_ok", "p_fraud"])


def test_hundreds_of_classes_fit_in_sqlite(in_sql):
    rule = rule_of("weights", 300, 1)
    table, names, wanted = rows_for(rule)
    assert in_sql("sqlite", table, rule.to_sql(names, dialect="sqlite")) == wanted


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mixture", {}, "needs draw="),
        ("groups", {"draw": "u"}, "needs group="),
        ("weights", {}, "for 4 classes, but 3 columns"),
        ("mixture", {"dialect": "sparq"}, "Did you mean 'spark'"),
    ],
)
def test_what_is_missing_is_named(name, options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        RULES[name].to_sql(["p0", "p1", "p2"], **options)


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -0.5, 1.5])
@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql", "spark"])
def test_sql_decides_no_row_that_python_refuses(in_sql, database, bad):
    rule, table = RULES["weights"], pd.DataFrame({"a": 0.4, "b": [0.3, bad], "c": 0.2, "d": 0.1})
    with pytest.raises(sparkcm.SparkcmError):
        rule.predict(table)
    sql = rule.to_sql(list(table), dialect=database)
    assert in_sql(database, table, sql) == [rule.predict(table[:1])[0], None]


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql", "spark"])
def test_a_boolean_among_the_group_columns_is_found(in_sql, database):
    mixtures = tuple(Mixture((Threshold(cut, 1),)) for cut in (0.2, 0.8))
    rule = rule_from(Classes((0, 1)), mixtures, ("false, x", "true, x"))
    table = pd.DataFrame({"p": 0.5, "member": [False, True], "area": "x"})
    sql = rule.to_sql("p", group=["member", "area"], dialect=database)
    assert in_sql(database, table, sql) == [1, 0]
