"""The fast path for a small rule: a Column in plain SQL. Tests hold it equal to the kernel."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.rules.policy import Policy
from sparkcm.engines.spark.sql import FAILURE_PREFIX, place_of
from sparkcm.engines.spark.unrolled import Unrolled
from sparkcm.table.columns import DECISION, GROUP, SCORES

# Up to this many products, even uncompiled SQL is no slower than a Python worker.
_MOST_PRODUCTS = 120


def is_small(policy: Policy) -> bool:
    """Tell whether SQL serves. A mixture's draws, amounts and review are left to the kernels."""
    is_plain = not (policy.randomized or policy.pricing or policy.has_sets)
    return is_plain and sum(x.atoms[0].products for x in policy.mixtures) <= _MOST_PRODUCTS


def with_decisions(
    frame: DataFrame, policy: Policy, one_score: bool, refusals: tuple[str, ...] | None
) -> DataFrame:
    """Add `DECISION`, from `SCORES` and any `GROUP`.

    A row with invalid scores or an invalid group fails with the one of `refusals`, or gets null.
    """
    atoms = [mixture.atoms[0] for mixture in policy.mixtures]
    sql = Unrolled.of(frame, atoms, SCORES, one_score, policy.classes)
    frame, valid, decisions = sql.frame, sql.valid, sql.decisions

    def checked(is_valid: str, value: Column, fault: int) -> Column:
        otherwise = F.raise_error(F.lit(FAILURE_PREFIX + refusals[fault])) if refusals else None
        return F.when(F.expr(is_valid), value).otherwise(otherwise)

    if not policy.groups:
        return frame.withColumn(DECISION, checked(valid, F.expr(decisions[0]), 0))
    group = place_of(GROUP, policy.groups)
    cases = " ".join(f"WHEN {at} THEN {each}" for at, each in enumerate(decisions))
    decision = checked(valid, F.expr(f"CASE {group} {cases} END"), 0)
    return frame.withColumn(DECISION, checked(f"{group} >= 0", decision, 1))
