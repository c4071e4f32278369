"""How often each kind of 95% interval holds the truth, and how often `monitor` cries wolf.

python -m benchmarks.coverage [TRIALS] [TEXT IN THE NAMES OF THE CASES TO RUN]

Each trial draws fresh rows from a population whose true figure is known, in closed form or from
four million rows. The width is the median interval's, over the width of the middle 95% of the
trials' own values; so an interval that knew the noise exactly would have 1.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import sparkcm
from benchmarks.harness import print_table
from sparkcm.cli.main import main as command
from sparkcm.ml.saved_model import SavedModel
from sparkcm.pipeline import saving

Random = np.random.Generator
Rows = dict[str, Any]
"""Arguments of `Rule.evaluate`."""

POPULATION, TRIALS = 4_000_000, 1_000
HALF = sparkcm.Rule.from_threshold(0.5)
MISSES_COST_THE_AMOUNT: Any = {1: {0: "amount"}, 0: {1: 1}}


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[[Random, int], Rows]
    rows: int
    metric: str
    constraint: str | None = None  # its figure is checked, in place of the metric's
    figure: str = "value"  # or gain, or savings
    rule: Callable[[], sparkcm.Rule] = lambda: HALF
    truth: float | None = None  # where rows alone would not give it exactly

    def measured(self, rule: sparkcm.Rule, random: Random, rows: int) -> tuple[float, list[float]]:
        bounds = [self.constraint] if self.constraint else []
        drawn = self.draw(random, rows)
        test = rule.evaluate(metric=self.metric, constraints=bounds, **drawn).to_dict()["test"]
        if self.constraint:
            return test["constraints"][0]["value"], test["constraints"][0]["interval"]
        if self.figure == "gain":
            return test["value"] - test["baseline"], test["gain_interval"]
        return test[self.figure], test["interval" if self.figure == "value" else "savings_interval"]

    def coverage(self, trials: int) -> tuple[float, float]:
        """The share of intervals that hold the truth, and their relative width."""
        rule, random, truth = self.rule(), np.random.default_rng(0), self.truth
        if truth is None:
            size = POPULATION // max(len(rule.classes) // 4, 1)
            truth = self.measured(rule, random, size)[0]
        found = [self.measured(rule, random, self.rows) for _ in range(trials)]
        values, low, high = np.array([[x, *ends] for x, ends in found if ends is not None]).T
        width = np.median(high - low) / np.ptp(np.quantile(values, [0.025, 0.975]))
        return float(np.mean((low <= truth) & (truth <= high))), float(width)


def binary(random: Random, rows: int, shape: tuple[float, float] = (1, 3)) -> Rows:
    scores = random.beta(*shape, rows)
    return {"probabilities": scores, "labels": (random.random(rows) < scores).astype(int)}


def rare(random: Random, rows: int) -> Rows:
    labels = random.random(rows) < 0.01
    return {"probabilities": expit(random.normal(3 * labels - 2)), "labels": labels.astype(int)}


def weighted(random: Random, rows: int) -> Rows:
    return binary(random, rows) | {"weights": random.lognormal(0, 1, rows)}


def customers(random: Random, rows: int) -> Rows:
    """Twenty rows of each, which share a risk and an outcome."""
    own, ids = binary(random, rows // 20), np.arange(rows) // 20
    scores = (own["probabilities"][ids] + random.normal(0, 0.05, rows)).clip(0, 1)
    return {"probabilities": scores, "labels": own["labels"][ids], "ids": ids}


def evenly_hard(random: Random, rows: int, classes: int, recall: float = 0.8) -> Rows:
    """The most probable class has just this recall, in every class."""
    labels, other = random.integers(classes, size=rows), random.integers(1, classes, rows)
    top = np.where(random.random(rows) < recall, labels, (labels + other) % classes)
    scores = np.where(np.eye(classes, dtype=bool)[top], recall, (1 - recall) / (classes - 1))
    return {"probabilities": scores, "labels": labels}


def skewed(random: Random, rows: int, classes: int) -> Rows:
    """Calibrated scores, of classes whose shares fall as 1 / rank."""
    priors = 1 / np.arange(1, classes + 1)
    labels = random.choice(classes, rows, p=priors / priors.sum())
    evidence = 2.5 * (random.normal(size=(rows, classes)) + 2.5 * np.eye(classes)[labels])
    return {"probabilities": softmax(evidence + np.log(priors), axis=1), "labels": labels}


def grouped(random: Random, rows: int, groups: int, gap: float) -> Rows:
    members = random.integers(groups, size=rows)
    scores = 0.5 + (random.random(rows) - 0.7 + gap * (members == 0)) / 2
    return {"probabilities": scores, "labels": random.integers(2, size=rows), "groups": members}


def with_amounts(random: Random, rows: int, sigma: float, power: float = 1) -> Rows:
    """With a `power` other than 1, the scores are miscalibrated."""
    risks = random.random(rows)
    return {
        "probabilities": risks**power / (risks**power + (1 - risks) ** power),
        "labels": (random.random(rows) < risks).astype(int),
        "columns": {"amount": random.lognormal(0, sigma, rows)},
        "costs": MISSES_COST_THE_AMOUNT,
    }


def fraud(random: Random, rows: int) -> Rows:
    amounts = {"amount": random.lognormal(0, 2, rows)}
    return rare(random, rows) | {"columns": amounts, "costs": MISSES_COST_THE_AMOUNT}


def label_sets(random: Random, rows: int) -> Rows:
    truth = random.random((rows, 20)) < 0.4 / np.arange(1, 21)
    return {"probabilities": expit(2 * random.normal(2 * truth - 1)), "labels": truth}


def tuned(draw: Callable[[Random, int], Rows], metric: str) -> Callable[[], sparkcm.Rule]:
    return lambda: sparkcm.tune(metric=metric, **draw(np.random.default_rng(1), 20_000))


def cases() -> Iterator[Case]:
    yield Case("F1", binary, 1_000, "f1")
    yield Case("F1, gain", binary, 1_000, "f1", figure="gain", rule=tuned(binary, "f1"))
    yield Case("MCC", binary, 300, "mcc")
    yield Case("Recall, 10 positives", rare, 1_000, "recall")
    yield Case("F1, weighted", weighted, 1_000, "f1")
    yield Case("F1, 100 customers", customers, 2_000, "f1")
    for classes in (5, 10, 40):
        draw = partial(evenly_hard, classes=classes)
        name, rule = f"min_recall, {classes} equal classes", tuned(draw, "accuracy")
        yield Case(name, draw, 2_000, "min_recall", rule=rule, truth=0.8)
    draw = partial(skewed, classes=10)
    rule = tuned(draw, "min_recall")
    yield Case("min_recall, tuned", draw, 2_000, "min_recall", rule=rule)
    yield Case("min_recall, gain", draw, 2_000, "min_recall", figure="gain", rule=rule)
    draw = partial(skewed, classes=40)
    for metric in ("gmean", "macro_f1", "balanced_accuracy"):
        yield Case(f"{metric}, 40 classes", draw, 2_000, metric, rule=tuned(draw, metric))
    for groups, gap in ((2, 0.002), (12, 0.002), (12, 0.1)):
        draw = partial(grouped, groups=groups, gap=gap)
        name = f"Parity gap of {gap}, {groups} groups"
        yield Case(name, draw, 2_000, "f1", "demographic_parity <= 0.05", truth=gap)
    draw = partial(grouped, groups=4, gap=0.0)
    yield Case("Equalised odds of 0, 4 groups", draw, 2_000, "f1", "equalized_odds <= 0.1", truth=0)
    draw = partial(grouped, groups=4, gap=0.02)
    bound = "disparate_impact(class=1) >= 0.8"
    yield Case("Disparate impact, 4 groups", draw, 2_000, "f1", bound, truth=0.3 / 0.32)
    for sigma, power in ((0.5, 1), (2, 1), (2, 4)):
        draw, truth = partial(with_amounts, sigma=sigma, power=power), np.exp(sigma**2 / 2) / 8
        name = f"Cost, lognormal σ = {sigma}" + ("" if power == 1 else ", overconfident")
        yield Case(name, draw, 1_000, "cost", truth=truth + 1 / 8)
    yield Case("Cost, σ = 2, 1% fraud", fraud, 10_000, "cost", rule=tuned(fraud, "cost"))
    yield Case("Savings, σ = 2", partial(with_amounts, sigma=2), 1_000, "cost", figure="savings")
    for metric in ("micro_f1", "macro_f1"):
        yield Case(f"{metric}, 20 labels", label_sets, 500, metric, rule=tuned(label_sets, metric))


@dataclass(frozen=True)
class Watch:
    """A model whose bounds all truly hold, with nothing to spare."""

    name: str
    draw: Callable[[Random, int], Rows]
    rows: int  # in a period
    constraints: list[str]
    labelled: float = 1.0

    def false_alarms(self, periods: int) -> float:
        """The share of periods in which some bound is called missed."""
        random = np.random.default_rng(0)
        with TemporaryDirectory() as folder:
            model = _watched(self.frame(random, 50_000), self.constraints, Path(folder))
        later = self.frame(random, self.rows * periods)
        later["label"] = (
            later["label"].astype("Int64").where(random.random(len(later)) < self.labelled)
        )
        found = model.monitor(later.assign(week=later.index % periods), by="week").to_dict()
        alarms = [
            any(x["clearly_missed"] for x in each["constraints"]) for each in found["periods"]
        ]
        return float(np.mean(alarms))

    def frame(self, random: Random, rows: int) -> pd.DataFrame:
        drawn = self.draw(random, rows)
        scores = pd.DataFrame(drawn["probabilities"]).add_prefix("p_")
        return scores.assign(label=drawn["labels"], group=random.integers(12, size=rows))


def _watched(rows: pd.DataFrame, constraints: list[str], folder: Path) -> SavedModel:
    """The most probable class, as a saved model that is held to these bounds."""
    rows.to_parquet(folder / "rows.parquet")
    scores = ",".join(rows.filter(like="p_"))
    line = ["tune", f"{folder}/rows.parquet", "--scores", scores, "--metric", "accuracy"]
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        command([*line, "--group", "group", "--out", f"{folder}/model", "--engine", "local"])
    model = saving.load(folder / "model")
    return SavedModel(replace(model, spec=replace(model.spec, constraints=constraints)))


def watches() -> Iterator[Watch]:
    two, ten, forty = (partial(evenly_hard, classes=count) for count in (2, 10, 40))
    each_class = ["recall(class=*) >= 0.8", "precision(class=*) >= 0.8"]
    yield Watch("Recall and precision", two, 300, ["recall >= 0.8", "precision >= 0.8"])
    yield Watch("min_recall, 10 classes", ten, 600, ["min_recall >= 0.8"])
    yield Watch("gmean, 40 classes", forty, 600, ["gmean >= 0.8"])
    yield Watch("80 bounds on 40 classes", forty, 600, each_class)
    yield Watch("The same, a third labelled", forty, 600, each_class, labelled=1 / 3)
    yield Watch("The same, no labels", forty, 600, each_class, labelled=0)
    yield Watch("Parity, 12 groups", two, 600, ["demographic_parity <= 0.001"])


def main(trials: int = TRIALS, chosen: str = "") -> None:
    warnings.simplefilter("ignore", sparkcm.SparkcmWarning)
    covered = ((x, *x.coverage(trials)) for x in cases() if chosen in x.name)
    print_table(
        ["figure", "rows", "covered", "width"],
        ([x.name, f"{x.rows:,}", f"{share:.1%}", f"{width:.2f}"] for x, share, width in covered),
    )
    print_table(
        ["bounds that just hold", "rows a period", "periods with an alarm"],
        (
            [x.name, f"{x.rows:,}", f"{x.false_alarms(trials):.1%}"]
            for x in watches()
            if chosen in x.name
        ),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else TRIALS, *sys.argv[2:])
