"""Tuning beside its rivals: `python -m benchmarks.speed [CASE ...] [--scale 0.1]`.

Everyone reads the same Parquet files, warm, with nothing cached beforehand.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import sparkcm
from benchmarks import rivals, scores
from benchmarks.harness import Timing, machine, measure, print_table, start_spark
from sparkcm.engines.spark import oracle

MILLION = 1_000_000
HEADER = ["work", "by", "seconds", "÷ sparkcm", "passes", "driver MB", "metric"]

Lines = Iterator[list[str]]
Contender = Callable[[DataFrame], Any]
Rivals = dict[str, Contender | Timing]  # a Timing, if it was already run


@dataclass
class Bench:
    spark: SparkSession
    scale: float
    timed_iterations: int | None

    def rows(self, full: int) -> int:
        return max(int(full * self.scale), 5_000)

    def time(self, contender: Contender, path: str, warm_up: Contender | None = None) -> Timing:
        def read() -> DataFrame:
            return self.spark.read.parquet(path)

        small = read().limit(20_000)
        return measure(lambda: contender(read()), lambda: (warm_up or contender)(small))

    def textbook(self, loop: Callable[..., float], path: str, iterations: int) -> Rivals:
        """With fewer timed iterations, the first one's cost of caching counts just once."""
        name, run = f"textbook loop, {iterations} iterations", partial(loop, classes=10)
        timed = min(self.timed_iterations or iterations, iterations)
        whole = self.time(partial(run, iterations=timed), path, partial(run, iterations=2))
        if timed == iterations:
            return {name: whole}
        first = self.time(partial(run, iterations=1), path).seconds
        seconds = first + (whole.seconds - first) * (iterations - 1) / (timed - 1)
        return {f"{name} (scaled from {timed})": Timing(seconds, whole.megabytes, None)}

    def race(self, work: str, path: str, ours: Contender, others: Rivals) -> Lines:
        """Our line, the floor of one scan, and each rival's line."""
        floor = self.time(scan, path)
        base = self.time(ours, path)
        yield line(work, "sparkcm", base, base)
        yield line("", "one scan", floor, base)
        for name, rival in others.items():
            yield line(
                "", name, rival if isinstance(rival, Timing) else self.time(rival, path), base
            )


def line(work: str, by: str, timing: Timing, base: Timing) -> list[str]:
    passes, value = "", timing.result
    if isinstance(value, sparkcm.DecisionModel) and value.report is not None:
        figures = value.report.metrics()
        passes, value = f"{figures['passes']:.0f}", figures["tuning_value"]
    ratio = timing.seconds / base.seconds
    metric = "" if value is None else f"{value:.6f}"
    return [
        work,
        by,
        f"{timing.seconds:.2f}",
        f"{ratio:.2f}",
        passes,
        f"{timing.megabytes:.0f}",
        metric,
    ]


def scan(frame: DataFrame, model: sparkcm.DecisionModel | None = None) -> None:
    (model.transform(frame) if model else frame).write.format("noop").mode("overwrite").save()


def tuner(metric: str, **params: Any) -> Callable[[DataFrame], sparkcm.DecisionModel]:
    return sparkcm.DecisionTuner(metric=metric, probabilityCol="p", **params).fit


_SORTS: Rivals = {
    "`toArrow` + `argsort`": rivals.f1_by_argsort,
    "`toArrow` + `sort` + `searchsorted`": rivals.f1_by_sort,
}


def f1(bench: Bench) -> Lines:
    rows = bench.rows(10 * MILLION)
    for kind in ("smooth", "piled-up", "tied"):
        path = scores.two_classes(rows, kind)
        yield from bench.race(f"F1, {rows:,} {kind} scores", path, tuner("f1"), _SORTS)


def f1_mllib(bench: Bench) -> Lines:
    rows = bench.rows(10 * MILLION)
    others: Rivals = {"MLlib `fMeasureByThreshold`": rivals.f1_by_mllib}
    yield from bench.race(
        f"F1, {rows:,} smooth scores", scores.two_classes(rows), tuner("f1"), others
    )


def f1_large(bench: Bench) -> Lines:
    rows = bench.rows(100 * MILLION)
    yield from bench.race(
        f"F1, {rows:,} smooth scores", scores.two_classes(rows), tuner("f1"), _SORTS
    )


def gmean(bench: Bench) -> Lines:
    rows = bench.rows(4 * MILLION)
    others: Rivals = {"`toArrow` + `xcolumns`": partial(rivals.by_xcolumns, metric="gmean")}
    path = scores.many_classes(rows, 10)
    yield from bench.race(f"G-mean, {rows:,} × 10", path, tuner("gmean"), others)


def routes(bench: Bench) -> Lines:
    """The two ways to count a few small rules."""

    def by_udf(frame: DataFrame) -> sparkcm.DecisionModel:
        with patch.object(oracle, "SQL_CLASSES", 0):
            return tuner("gmean")(frame)

    rows = bench.rows(4 * MILLION)
    path, others = scores.many_classes(rows, 10), {"sparkcm, counting nothing in SQL": by_udf}
    yield from bench.race(f"G-mean, {rows:,} × 10", path, tuner("gmean"), dict(others))


def gmean_textbook(bench: Bench) -> Lines:
    rows = bench.rows(4 * MILLION)
    path, work = scores.many_classes(rows, 10), f"G-mean, {rows:,} × 10"
    textbook = bench.textbook(rivals.textbook_frank_wolfe, path, 100)
    others: Rivals = {
        "`toArrow` + `xcolumns`": lambda frame: rivals.by_xcolumns(
            scores.as_arrays(frame), "gmean"
        ),
        **textbook,
    }
    yield from bench.race(
        f"{work}, ML vectors", scores.as_vectors(bench.spark, path), tuner("gmean"), others
    )
    counts_only = tuner("gmean", maxDriverRows=0)
    yield from bench.race(f"{work}, `maxDriverRows=0`", path, counts_only, textbook)


def micro_f1(bench: Bench) -> Lines:
    rows = bench.rows(4 * MILLION)
    path, ours = scores.many_classes(rows, 10), tuner("micro_f1(default=0)", solver="bisection")
    textbook = bench.textbook(rivals.textbook_bisection, path, 20)
    yield from bench.race(f"micro-F1, {rows:,} × 10", path, ours, textbook)


def macro_f1(bench: Bench) -> Lines:
    for rows, classes in ((bench.rows(MILLION), 100), (bench.rows(100_000), 1_000)):
        yield from bench.race(
            f"macro-F1, {rows:,} × {classes:,}",
            scores.many_classes(rows, classes),
            tuner("macro_f1"),
            {"`toArrow` + `xcolumns`": partial(rivals.by_xcolumns, metric="macro_f1")},
        )


def constraints(bench: Bench) -> Lines:
    two, many = bench.rows(10 * MILLION), bench.rows(4 * MILLION)
    ten_classes = ["precision(class=9) >= 0.3", "predicted_rate(class=0) >= 0.2"]
    for work, path, metric, bounds in (
        (f"F1, {two:,} smooth scores", scores.two_classes(two), "f1", ["precision >= 0.7"]),
        (f"G-mean, {many:,} × 10", scores.many_classes(many, 10), "gmean", ten_classes),
    ):
        others: Rivals = {
            f"sparkcm, with `{'`, `'.join(bounds)}`": tuner(metric, constraints=bounds)
        }
        yield from bench.race(work, path, tuner(metric), others)


def money(bench: Bench) -> Lines:
    rows = bench.rows(10 * MILLION)
    costs = {1: {0: "amount"}, 0: {1: 15}}
    priced = tuner("cost", costs=costs, reviewCost=2, constraints=["review_rate <= 3%"])
    others: Rivals = {"F1 with one constraint": tuner("f1", constraints=["precision >= 0.7"])}
    yield from bench.race(
        f"Amounts and review, {rows:,}", scores.with_amounts(rows), priced, others
    )


def actions(bench: Bench) -> Lines:
    """Five sizes of a loan beside two classes, without a bound and with one, on each engine."""
    rows = bench.rows(10 * MILLION)
    path, sizes = (
        scores.with_amounts(rows),
        dict(zip("abcde", (0, 0.25, 0.5, 0.75, 1), strict=True)),
    )
    two: dict[str, Any] = {"costs": {1: {0: "amount"}, 0: {1: 15}}}
    lost = {name: 15 * (1 - size) ** 2 for name, size in sizes.items()}
    costs = {1: {name: f"{size} * amount" for name, size in sizes.items()}, 0: lost}
    five: dict[str, Any] = {"actions": list(sizes), "costs": costs}
    frame = pq.read_table(path).to_pandas()

    def in_memory(**options: Any) -> Timing:
        tune = partial(sparkcm.tune, frame["p"], frame["label"], "cost", columns=frame, **options)
        timing = measure(tune)
        return replace(timing, result=timing.result.report.metrics()["tuning_value"])

    for work, of_five, of_two in (
        (f"Five actions, {rows:,}", [], []),
        ("With a bound", ["rate(action=a) <= 3%"], ["predicted_rate <= 10%"]),
    ):
        others: Rivals = {"two classes with amounts": tuner("cost", constraints=of_two, **two)}
        yield from bench.race(work, path, tuner("cost", constraints=of_five, **five), others)
        ours = in_memory(constraints=of_five, **five)
        yield line("", "`sparkcm.tune`", ours, ours)
        yield line("", "the same, two classes", in_memory(constraints=of_two, **two), ours)


def transform(bench: Bench) -> Lines:
    one, many = bench.rows(100 * MILLION), bench.rows(4 * MILLION)
    for work, path, metric in (
        (f"`transform`, a threshold, {one:,}", scores.two_classes(one), "f1"),
        (f"`transform`, class weights, {many:,} × 10", scores.many_classes(many, 10), "gmean"),
    ):
        model = tuner(metric)(bench.spark.read.parquet(path).limit(50_000))
        yield from bench.race(work, path, partial(scan, model=model), {})


def in_memory(bench: Bench) -> Lines:
    rows = bench.rows(10 * MILLION)
    table = pq.read_table(scores.two_classes(rows))
    values, labels = table["p"].to_numpy(), table["label"].to_numpy()
    ours = measure(lambda: sparkcm.tune(values, labels, "f1"))
    chosen = values >= ours.result.threshold
    ours = Timing(
        ours.seconds, ours.megabytes, 2 * labels[chosen].sum() / (chosen.sum() + labels.sum())
    )
    yield line(f"F1 in memory, {rows:,} scores", "`sparkcm.tune`", ours, ours)
    rival = measure(lambda: rivals.f1_by_scikit_learn(values, labels))
    yield line("", "scikit-learn `precision_recall_curve`", rival, ours)


def billion(bench: Bench) -> Lines:
    """The last file takes 8 GB."""
    for rows in (bench.rows(size * MILLION) for size in (10, 100, 1_000)):
        yield from bench.race(
            f"F1, {rows:,} smooth scores", scores.two_classes(rows), tuner("f1"), {}
        )


def scaling(bench: Bench) -> Lines:
    """Ten times the rows for many classes; and one core against all, for two."""
    timings = [
        (rows, bench.time(tuner("gmean"), scores.many_classes(rows, 10)))
        for rows in (bench.rows(MILLION), bench.rows(10 * MILLION))
    ]
    for rows, timing in timings:
        yield line(f"G-mean, {rows:,} × 10", "sparkcm", timing, timings[0][1])
    rows = bench.rows(100 * MILLION)
    path = scores.two_classes(rows)
    base = bench.time(tuner("f1"), path)
    yield line(f"F1, {rows:,} smooth scores", "sparkcm, all cores", base, base)
    bench.spark.stop()
    bench.spark = start_spark(cores=1)
    yield line("", "sparkcm, one core", bench.time(tuner("f1"), path), base)


# `scaling` goes last, since it leaves a session of one core.
CASES = {
    case.__name__: case
    for case in (
        f1,
        f1_large,
        f1_mllib,
        gmean,
        routes,
        gmean_textbook,
        micro_f1,
        macro_f1,
        constraints,
        money,
        actions,
        transform,
        in_memory,
        billion,
        scaling,
    )
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {list(CASES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every number of rows")
    parser.add_argument(
        "--timed-iterations", type=int, help="of the textbook loops, which are then scaled up"
    )
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases: {sorted(unknown)}")
    bench = Bench(start_spark(), args.scale, args.timed_iterations)
    chosen = [case for name, case in CASES.items() if name in args.cases or not args.cases]
    print(machine() + "\n")
    print_table(HEADER, (cells for case in chosen for cells in case(bench)))


if __name__ == "__main__":
    main()
