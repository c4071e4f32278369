"""A guarantee for any rule: Learn then Test (Angelopoulos et al. 2021), in the order of Pareto
Testing (Laufer-Goldshtein et al. 2022).

One part of the rows gives a chain of rules, from the safest to the boldest. The rest test them in
that order until one fails. A rule passes only if each constraint does, so the risk is not divided.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.plug_in import blended
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.ids import ID_RANGE, IdRange, buckets_of
from sparkcm.core.scores.resampling import Units, resample
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.constrained.evidence import Evidence
from sparkcm.core.search.problem import Problem

_DESIGN_SHARE, _MOST_DESIGN_ROWS, _FEWEST_DRIVER_ROWS = 0.3, 100_000, 100
_TIGHTENINGS = (8.0, 5.0, 3.2, 2.0, 1.0, 0.0, -1.0, -2.2)  # in standard errors on the first part
_RISK_SHARES = (0.7, 0.3)
_BLENDS = np.arange(1, 6) / 6
_DRAWS, _CELLS_IN_ALL = 100, 2**23
_MOST_BUCKETS, _FEWEST_BUCKETS = 128, 16


def learn_then_test(
    problem: Problem,
    on_other_rows: Callable[[Scores], Problem],
    confidence: float,
    ids_repeat: bool,
) -> tuple[Policy, Floats] | None:
    """Return the best rule that passes, and its matrix on all rows, where it keeps the bounds too.

    A gap can err to either side, so even the safest rule may fail by the first part's noise.
    Some of the risk is then kept for a second try, with another first part.
    """
    scores = (
        problem.rows.scores if problem.rows.scores.has_ids else problem.rows.scores.with_own_ids()
    )
    has_gap = any(each.is_gap for each in problem.constraints)
    for attempt, share in enumerate(_RISK_SHARES if has_gap else (1.0,)):
        chosen = _first_part(scores, problem.goal.seed, attempt)
        if best := _best_passing(
            problem, on_other_rows, scores, chosen, share * (1 - confidence), ids_repeat
        ):
            return best
    return None


def _best_passing(
    problem: Problem,
    on_other_rows: Callable[[Scores], Problem],
    scores: Scores,
    chosen: IdRange,
    risk: float,
    ids_repeat: bool,
) -> tuple[Policy, Floats] | None:
    rows = scores.part(chosen)
    if (first := _as_scores(rows, scores, problem.goal.by_group)) is None:
        return None
    cells = problem.rows.groups * problem.rows.actions.classes * len(problem.rows.actions)
    buckets = (
        int(np.clip(_CELLS_IN_ALL // 32 // cells, _FEWEST_BUCKETS, _MOST_BUCKETS))
        if ids_repeat
        else 1
    )
    counting = partial(_rows_by_action, problem.rows.actions, problem.rows.groups, buckets)
    heaviest = scores.class_counts.typical_weights
    np.maximum.at(heaviest, rows.labels, rows.weights)

    def margin(counted: Floats) -> float:
        evidence = Evidence(counted, heaviest, problem.rows.actions, risk)
        return min(map(evidence.margin, problem.constraints))

    chain = list(dict.fromkeys(_chain(on_other_rows(first), partial(counting, block=rows))))
    margins = [margin(counting(each, rows) / _DESIGN_SHARE * (1 - _DESIGN_SHARE)) for each in chain]
    merits = [
        float(problem.metric.merit(_matrices(problem.rows.actions, 1, x, rows)[0])) for x in chain
    ]
    front: list[int] = []
    for at in np.lexsort([np.negative(merits), np.negative(margins)]):
        if not front or merits[at] > merits[front[-1]]:
            front.append(at)

    best, step = None, max(_CELLS_IN_ALL // (4 * buckets * cells), 1)
    for start in range(0, len(front), step):
        policies = [chain[at] for at in front[start : start + step]]
        statistic = partial(
            _tested, problem.rows.actions, problem.rows.groups, buckets, chosen, policies
        )
        for policy, sums in zip(
            policies, scores.oracle().total(statistic, "test the rules"), strict=True
        ):
            tested, counts = np.split(sums, [3 * buckets * cells])
            if (
                margin(
                    tested.reshape(3, buckets, problem.rows.groups, -1, len(problem.rows.actions))
                )
                < 1
            ):
                return best
            counts = counts.reshape(problem.rows.groups, -1, problem.rows.actions.width)
            is_better = best is None or problem.metric.merit(
                counts.sum(axis=0)
            ) > problem.metric.merit(best[1])
            if is_better and all(each.met(counts) for each in problem.constraints):
                best = policy, counts.sum(axis=0)
    return best


def _first_part(scores: Scores, seed: int, attempt: int) -> IdRange:
    most, sizes = scores.driver_rows, scores.class_counts.rows
    if most is not None and most < _FEWEST_DRIVER_ROWS:
        raise OptionError(
            "confidence for this rule needs a part of the rows on the driver. Raise maxDriverRows."
        )
    room = _MOST_DESIGN_ROWS if most is None else min(_MOST_DESIGN_ROWS, most // 2)
    # With the classes' sizes in the salt, tables of few distinct rows are not all split alike.
    salt = np.random.default_rng([seed, *sizes.astype(np.int64).tolist()]).integers(ID_RANGE)
    size = int(ID_RANGE * min(_DESIGN_SHARE, room / sizes.sum()))
    return IdRange(int(salt) + attempt * size, size)


def _as_scores(rows: Block, whole: Scores, by_group: bool) -> ArrayScores | None:
    """Return the part as scores; None if it lacks a group, or all classes but one."""
    assert rows.ids is not None
    lacks_group = by_group and len(np.unique(rows.groups if rows.groups is not None else [])) < len(
        whole.groups
    )
    if lacks_group or len(np.unique(rows.labels)) < 2:
        return None
    rows = rows[np.lexsort([rows.hashes(0), rows.labels, rows.ids])]
    values = rows.scores[:, [whole.classes.scored]] if whole.one_score else rows.scores
    part = ArrayScores.of_valid(values, rows.labels, rows.weights, whole.classes)
    return replace(part.with_columns(groups=rows.groups, amounts=rows.amounts), groups=whole.groups)


def _chain(problem: Problem, count: Callable[[Policy], Floats]) -> Iterator[Policy]:
    """Return the best rules under ever looser bounds, and blends of each with the next."""
    free, may_mix = problem.rows.unconstrained, problem.may_mix
    centre = problem.best(problem.metric, problem.constraints, may_mix)
    if (near := centre or free or problem.best(problem.metric, [], may_mix)) is None:
        return
    values = [partial(_value, problem.rows.actions, each) for each in problem.constraints]
    drawn = resample(
        _units(count(problem.policy(near))), values, problem.goal.seed, most_draws=_DRAWS
    )
    errors = [float(np.nan_to_num(each.std())) for each in drawn]
    anchors = []
    for size in _TIGHTENINGS:
        bounds = [
            _moved(x, size * error) for x, error in zip(problem.constraints, errors, strict=True)
        ]
        is_free = (
            free and not problem.goal.by_group and all(x.met(free.counts[None]) for x in bounds)
        )
        found = (
            free if is_free else problem.best(problem.metric, bounds, may_mix) if size else centre
        )
        anchors += [problem.policy(found)] if found else []
    yield from anchors
    for safer, bolder in pairwise(anchors):
        if not (safer.randomized or bolder.randomized):
            pairs = [
                (a.atoms[0], b.atoms[0])
                for a, b in zip(safer.mixtures, bolder.mixtures, strict=True)
            ]
            for share in _BLENDS.tolist():
                atoms = (blended(a, b, share, bool(safer.pricing)) for a, b in pairs)
                yield replace(safer, mixtures=tuple(Mixture((each,)) for each in atoms))


def _units(sums: Floats) -> Units[Floats]:
    """Return each cell's rows; or where ids repeat, each bucket of ids. See `Evidence.sums`."""
    _, weights, squares = sums
    typical = np.where(weights > 0, divide(squares, weights), squares.sum() / weights.sum())
    shape, unseen = weights.shape[1:], 0.5 / weights.shape[-1]
    is_clustered, typical = len(weights) > 1, typical.mean(axis=0)
    cells = Units(
        np.zeros(typical.size) if is_clustered else (weights[0] / typical).ravel(),
        lambda sizes: sizes.reshape(*sizes.shape[:-1], *shape) * typical,
        typical.size,
        unseen,
    )
    buckets = Units(np.ones(len(weights)), lambda x: np.tensordot(x, weights, 1), typical.size)
    return cells.joined(buckets) if is_clustered else cells


def _value(actions: Actions, constraint: Constraint, counts: Floats) -> Floats:
    return constraint.value(actions.matrices(counts))


def _moved(constraint: Constraint, inwards: float) -> Constraint:
    """Move the bound. A rate's bound comes ever nearer to 0 or 1, and never gets there."""
    bound, room = (
        constraint.bound,
        1 - constraint.bound if constraint.at_least else constraint.bound,
    )
    if inwards > 0 and 0 < bound < 1:
        inwards = room * -np.expm1(-inwards / room)
    return replace(constraint, bound=float(bound + inwards * (1 if constraint.at_least else -1)))


def _places(groups: int, block: Block) -> Ints:
    is_grouped = groups > 1 and block.groups is not None
    return np.asarray(block.groups, np.intp) if is_grouped else np.zeros(len(block), np.intp)


def _rows_by_action(
    actions: Actions, groups: int, buckets: int, policy: Policy, block: Block
) -> Floats:
    assert block.ids is not None
    places = buckets_of(block.ids, buckets) * groups + _places(groups, block)
    starts, shape = (
        (places * actions.classes + block.labels) * len(actions),
        (buckets, groups, actions.classes, len(actions)),
    )
    acts = policy.acts(block.scores, block.groups, block.amounts)
    size, sizes = int(np.prod(shape)), (np.ones(len(block)), block.weights, block.weights**2)
    counts = [[tally(starts + x, share * each, size) for each in sizes] for share, x in acts]
    return np.sum(counts, axis=0).reshape(3, *shape)


def _matrices(actions: Actions, groups: int, policy: Policy, block: Block) -> Floats:
    rest = block.amounts, _places(groups, block), groups
    acts = policy.acts(block.scores, block.groups, block.amounts)
    return np.sum(
        [actions.tally(block.labels, x, block.weights * s, *rest) for s, x in acts], axis=0
    )


def _tested(
    actions: Actions,
    groups: int,
    buckets: int,
    first: IdRange,
    policies: Sequence[Policy],
    block: Block,
) -> Floats:
    """Return, for each rule, end to end, the rows of the second part, and the matrices of
    all rows.
    """
    second = block[np.flatnonzero(~first.holds(block))]
    return np.array(
        [
            np.r_[
                _rows_by_action(actions, groups, buckets, each, second).ravel(),
                _matrices(actions, groups, each, block).ravel(),
            ]
            for each in policies
        ]
    )
