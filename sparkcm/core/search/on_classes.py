"""Searches for a rule that only decides classes, from a score for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, counted
from sparkcm.core.inputs.score_form import other_among
from sparkcm.core.notices import Notice
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.scores import calibration
from sparkcm.core.scores.class_counts import FEW_ROWS
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve
from sparkcm.core.search.constrained.families import PlugIns
from sparkcm.core.search.problem import Method, Problem, TuningRows
from sparkcm.core.search.search import choose_search
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.oracle_problem import (
    CountedMixture,
    OracleProblem,
    build_oracle_problem,
)
from sparkcm.core.search.unconstrained.other_class import with_best_cut
from sparkcm.core.search.unconstrained.shrinking import shrunk
from sparkcm.core.search.unconstrained.smoothed import (
    has_little_overlap,
    has_small_class,
    smoothed,
    smoothed_cut,
)
from sparkcm.core.search.unconstrained.threshold import threshold

OracleSolver = Callable[[OracleProblem], CountedMixture]


@dataclass(frozen=True)
class OnOracle:
    """A way to solve a problem without constraints, by a solver that asks an oracle for counts."""

    solver: OracleSolver

    def __call__(self, problem: Problem) -> Solution:
        rows = problem.rows
        asking = rows.once(oracle_problem)
        result = self.solver(asking)
        if len(result.atoms) > 1 and not problem.goal.may_mix:
            rows.mixture_value, result = float(problem.metric(result.counts)), asking.best_pure()
        if len(result.atoms) == 1 and len(problem.classes) > 2:
            atom = _for_new_rows(problem, asking, result.atoms[0])
            result = CountedMixture.pure(atom, *asking.exact.count([atom]))
        found = _as_solution(asking.or_constant(result))
        (rows.baseline,) = asking.exact.count([asking.baseline])
        return found


def _for_new_rows(problem: Problem, asking: OracleProblem, atom: Atom) -> Atom:
    """Place the cut of any other class. Unless a solver was named, keep only the real gain."""
    goal, plain = problem.goal, asking.baseline
    if (other := other_among(problem.classes, goal.other)) is not None:
        plain = with_best_cut(asking, plain, other)
        atom = asking.best(asking.exact, [plain, atom, with_best_cut(asking, atom, other)])
    is_open = goal.solver == "auto" and not goal.is_constrained
    return shrunk(asking, atom, plain) if is_open else atom


def default_solver(problem: Problem) -> OracleSolver:
    """Return the solver on an oracle that `auto` would choose for the problem's metric."""
    searches = [each for each in problem.searches if isinstance(each.solve, OnOracle)]
    return cast(OnOracle, choose_search(searches, problem, "auto", "").solve).solver


def best_threshold(problem: Problem) -> Solution:
    """Find the exact best threshold; or for `weighted_refit`, count the one that was fitted for."""
    rows, metric, scored = problem.rows, problem.metric, problem.classes.scored
    bins = rows.once(checked_bins)
    if problem.goal.cut is None:
        result = threshold(metric, rows.scores.curve(), bins, scored)
        assert result is not None
    else:
        atom = Threshold(problem.goal.cut, scored)
        result = CountedMixture.pure(atom, rows.scores.oracle().count([atom])[0])
    if (usual := rows.baseline) is not None and metric.merit(usual) > metric.merit(
        result.counts
    ) + 1e-9:
        result = CountedMixture.pure(most_probable(2), usual)
    return _as_solution(result)


def smoothed_rule(problem: Problem) -> Solution:
    """Tune on the counts that calibrated scores lead one to expect."""
    if len(problem.classes) > 2:
        return OnOracle(partial(smoothed, solve=default_solver(problem)))(problem)
    problem.rows.once(checked_bins)
    curve = problem.rows.scores.curve()
    return _as_solution(smoothed_cut(problem.metric, curve, problem.classes.scored))


def needs_smoothing(problem: Problem) -> bool:
    """Tell whether our own learner's rule, which is for later rows, would fit these rows' noise."""
    rows, goal = problem.tuning_rows, problem.goal
    if rows is None or not rows.trusted or goal.is_constrained or goal.may_mix:
        return False
    if len(problem.classes) == 2:
        return has_little_overlap(rows.once(checked_bins))
    return has_small_class(rows.once(oracle_problem))


def curve_method(rows: TuningRows) -> Method:
    """Search the cuts of two classes under constraints."""
    from sparkcm.core.search.constrained.on_curve import CurveSearch  # SciPy is slow to import

    scores, goal = rows.scores, rows.goal
    curve = partial(scores.curve, goal.by_group)
    return CurveSearch(curve, scores.classes.scored, scores.class_counts.unit, goal.per_group)


def loss_method(rows: TuningRows) -> Method:
    """Search loss matrices under constraints, from the best rule without them."""
    from sparkcm.core.search.constrained.on_losses import LossSearch

    assert rows.unconstrained is not None
    family = PlugIns(rows.actions, rows.scores.class_counts.priors)
    starts = rows.unconstrained.mixtures[0].atoms
    return LossSearch(rows.once(oracle_problem), family, starts, rows.groups, rows.goal.per_group)


def checked_bins(rows: TuningRows) -> Bins:
    """Bin the scores of two classes, check them against the labels, and count the baseline."""
    scores = rows.scores
    bins = _keep_bins(rows)
    _apply(rows, diagnose_curve(bins, scores.classes))
    rows.baseline = scores.baseline() if scores.are_probabilities else None
    return bins


def oracle_problem(rows: TuningRows) -> OracleProblem:
    """Prepare the rows for the solvers that ask an oracle, and check them against the labels."""
    scores = rows.scores
    if not scores.are_probabilities:
        raise OptionError(
            f"The solver {rows.goal.solver} needs probabilities, and some scores lie outside "
            "[0, 1]. Use solver='threshold', which takes any score."
        )
    asking, diagnosis = build_oracle_problem(scores, rows.goal, rows.metric, not rows.trusted)
    _apply(rows, diagnosis)
    rows.tempering, asking.rough.watch = asking.tempering, partial(_record_progress, rows)
    rows.asking = asking
    if len(scores.classes) == 2:
        _keep_bins(rows)
    elif not (asking.is_sampled or asking.rough.oracle.is_remote):
        by_score = partial(calibration.of_block, scores.classes.scored)
        rows.calibration = asking.rough.oracle.total(by_score, "check the calibration")
    return asking


def _as_solution(found: CountedMixture) -> Solution:
    return Solution((Mixture(found.atoms, found.shares),), found.counts)


def _keep_bins(rows: TuningRows) -> Bins:
    bins = rows.bins = rows.scores.curve().coarse
    rows.calibration = calibration.of_bins(bins)
    return bins


def _record_progress(rows: TuningRows, counts: Floats) -> None:
    """Note the best value so far, after each batch of rules."""
    last = rows.progress[-1:]
    values = [*rows.metric(counts).tolist(), *(each["value"] for each in last)]
    best = max(values) if rows.metric.greater_is_better else min(values)
    rows.progress.append({"rules": len(counts) + sum(x["rules"] for x in last), "value": best})


def _apply(rows: TuningRows, diagnosis: Diagnosis) -> None:
    if rows.goal.other is not None:  # its score comes on top of the others
        notices = tuple(each for each in diagnosis.notices if each.code != "unnormalised_scores")
        diagnosis = replace(diagnosis, notices=notices)
    rows.apply_diagnosis(diagnosis)
    sizes = rows.scores.class_counts.before_priors.evidence(diagnosis.few_distinct)
    is_exact = rows.goal.solver == "auto" and not (rows.trusted or rows.goal.is_constrained)
    if is_exact and (fewest := sizes[sizes > 0].min()) < FEW_ROWS:
        message = (
            f"The smallest class has {counted(int(fewest), 'row')}, and the best rule for "
            "these rows fits their noise. solver='smoothed' (--solver smoothed) should do "
            "better on new ones."
        )
        rows.notices.append(Notice("few_rows", message))
