"""The fast path for a small rule: a Column in plain SQL. Tests hold it equal to the kernel."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.rules.atoms import ClassWeights
from sparkcm.core.rules.policy import Policy
from sparkcm.engines.spark.sql import FAILURE_PREFIX, array_of, place_of
from sparkcm.engines.spark.typed_sql import valid_scores
from sparkcm.engines.spark.unrolled import QUICK_CLASSES, Unrolled, are_plain, terms
from sparkcm.table.columns import DECISION, GROUP, SCORES

# Up to this many products, even uncompiled SQL is no slower than a Python worker.
_MOST_TERMS = 120


def is_small(policy: Policy) -> bool:
    """A mixture's draws, and amounts and review, are left to the kernels."""
    atoms = [mixture.atoms[0] for mixture in policy.mixtures]
    return (
        not (policy.randomized or policy.pricing)
        and are_plain(atoms)
        and (_is_zipped(policy) or terms(atoms) + len(atoms) <= _MOST_TERMS)
    )


def with_decisions(
    frame: DataFrame, policy: Policy, one_score: bool, refusals: tuple[str, ...] | None
) -> DataFrame:
    """`DECISION` from `SCORES` and any `GROUP`.

    A row with invalid scores or an invalid group fails with the one of `refusals`, or gets null.
    """
    count, atoms = len(policy.classes), [mixture.atoms[0] for mixture in policy.mixtures]
    if _is_zipped(policy):
        assert isinstance(atoms[0], ClassWeights)
        valid = f"size({SCORES}) = {count} AND {valid_scores(SCORES, one_score)}"
        decisions = [_zipped(atoms[0])]
    else:
        sql = Unrolled.of(frame, atoms, SCORES, one_score, count, policy.classes.scored)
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


def _is_zipped(policy: Policy) -> bool:
    is_diagonal = isinstance(policy.mixtures[0].atoms[0], ClassWeights)
    return is_diagonal and not policy.groups and len(policy.classes) > QUICK_CLASSES


def _zipped(atom: ClassWeights) -> str:
    gains = f"zip_with({SCORES}, {array_of(atom.weights)}, (x, y) -> x * y)"
    if atom.offsets:
        gains = f"zip_with({gains}, {array_of(atom.offsets)}, (x, y) -> x + y)"
    # The lambda gives the gains a name, so that they are worked out once.
    return f"transform(array({gains}), g -> int(array_position(g, array_max(g)) - 1))[0]"
