"""Whatever our own parsers are given, they give a result or a SparkcmError."""

import json
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import sparkcm
from sparkcm.core.labels import Classes
from sparkcm.core.metrics import catalogue, fairness
from sparkcm.core.problem.goal import Goal
from tests.core.rules.test_sql import RULES

WORDS = [*catalogue.NAMES, *fairness.NAMES, "class", "beta", "default", "nan", "1e999", "0.5", "a"]
SIGNS = [*"()=,'\"%-<> 01²\n", ">=", "<=", "(class=", "(beta=", ") >= 0.5"]
EXPRESSIONS = st.lists(st.sampled_from(WORDS + SIGNS) | st.text(max_size=2), max_size=8).map(
    "".join
)
PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
JSON = st.recursive(
    PLAIN, lambda x: st.lists(x, max_size=3) | st.dictionaries(st.text(max_size=2), x), max_leaves=5
)


@settings(max_examples=600)
@given(name=st.sampled_from(WORDS), rest=EXPRESSIONS, is_constraint=st.booleans())
def test_metrics_and_constraints(name, rest, is_constraint):
    with suppress(sparkcm.SparkcmError):
        goal = Goal.of("f1", None, [name + rest]) if is_constraint else Goal.of(name + rest)
        metric, constraints = goal.resolve(classes := Classes((0, 1), positive=1))
        counts = np.ones((2, 2, goal.actions(classes).width))
        values = [metric(counts[0]), *(each.value(counts) for each in constraints)]
        assert np.isfinite(values).all()


@settings(max_examples=600)
@given(
    name=st.sampled_from(sorted(RULES)),
    path=st.lists(st.integers(0, 9), min_size=1, max_size=6),
    value=JSON,
)
def test_a_rule_with_any_part_replaced(name, path, value):
    saved = part = json.loads(RULES[name].to_json())
    for step in path:
        if isinstance(part, dict | list) and part:
            owner, key = (
                part,
                (list(part) if isinstance(part, dict) else range(len(part)))[step % len(part)],
            )
            part = owner[key]
    owner[key] = value
    with suppress(sparkcm.SparkcmError):
        rule = sparkcm.Rule.from_json(json.dumps(saved))
        (decision,) = rule.predict(np.full((1, len(rule.classes)), 0.25), 0.5, rule.groups[:1])
        assert decision in rule.classes
        assert sparkcm.Rule.from_json(rule.to_json()) == rule
        assert str(rule)
