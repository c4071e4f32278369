"""What each column holds, counted in two passes.

Both passes turn the columns into rows of (position, cell), so that Spark plans and compiles one
small query however wide the table is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType, StructField

from sparkcm.engine.columns import quoted
from sparkcm.io import cells

_MAX_TEXT = 200


@dataclass
class Tally:
    """A column's cells by kind, with the sum and range of its numbers and of its dates' years.

    The kinds are missing, number, infinite, word and date; and, for dates like 01/02/2024,
    day_first, month_first and either_first.
    """

    kinds: Counter[str] = field(default_factory=Counter)
    total: float = 0.0
    years: float = 0.0
    low: float = inf
    high: float = -inf
    whole: bool = True
    timed: bool = False

    @property
    def filled(self) -> int:
        return self.kinds.total() - self.kinds["missing"]


@dataclass(frozen=True)
class Vocabulary:
    """A column's commonest texts, how many it has in all, and one that is not a number."""

    commonest: list[str]
    distinct: int
    word: str | None


def category(cell: str) -> str:
    """SQL for a cell as a category. Long texts are cut, which bounds the driver's memory."""
    return f"left({cells.trimmed(cell)}, {_MAX_TEXT})"


def count_cells(frame: DataFrame, fields: list[StructField], decimal: str) -> dict[str, Tally]:
    """Count each column's cells by kind."""
    typed = [each.name for each in fields if isinstance(each.dataType, NumericType)]
    texts = [each.name for each in fields if not isinstance(each.dataType, NumericType)]
    tallies = {each.name: Tally() for each in fields}
    for names, as_type, text, number in [
        (
            typed,
            "DOUBLE",
            "IF(abs(cell) = double('inf'), 'inf', NULL)",
            "IF(abs(cell) < double('inf'), cell, NULL)",
        ),
        (texts, "STRING", "cell", cells.plain_number("cell", decimal)),
    ]:
        if not names:
            continue
        melted = _melted(frame, names, as_type).selectExpr("at", f"{text} cell", f"{number} x")
        for row in _count_kinds(melted, decimal):
            column = tallies[names[row.at]]
            column.kinds[row.kind] = row.cells
            if row.kind == "number":
                column.total, column.low, column.high = row.total, row.low, row.high
                column.whole = row.whole
            elif row.years:
                column.years += row.years
                column.timed |= bool(row.timed)
    return tallies


def vocabularies(
    frame: DataFrame, names: list[str], decimal: str, most: int
) -> dict[str, Vocabulary]:
    """Each column's `most` commonest texts; ties go by the alphabet, not by the partitioning."""
    if not names:
        return {}
    counts = _melted(frame, names, "STRING").groupBy("at", F.expr(category("cell")).alias("text"))
    texts = counts.agg(F.count("*").alias("cells"))
    rank = F.row_number().over(Window.partitionBy("at").orderBy(F.desc("cells"), "text"))
    commonest = (
        texts.withColumn("rank", rank)
        .where(F.col("rank") <= most)
        .groupBy("at")
        .agg(F.sort_array(F.collect_list("text")))
    )
    is_word = f"{cells.quantity('text', decimal)} IS NULL AND NOT {cells.is_missing('text')}"
    # Using `cells` here too lets both branches share one scan.
    totals = texts.groupBy("at").agg(
        F.expr("count_if(cells > 0)"), F.expr(f"min(IF({is_word}, text, NULL))")
    )
    return {names[at]: Vocabulary(*rest) for at, *rest in commonest.join(totals, "at").collect()}


def unseen_shares(
    frame: DataFrame, texts: list[str], known: Sequence[Sequence[str]]
) -> list[tuple[float, str | None]]:
    """For each SQL text, the share of rows in which it is not a known category, and an example."""
    if not texts:
        return []
    tokens = cells.literals(f"{at}:{text}" for at, each in enumerate(known) for text in each)
    stranger = f"IF(concat(at, ':', {category('cell')}) IN ({tokens}), NULL, {category('cell')})"
    found = (
        frame.selectExpr(f"posexplode(array({', '.join(texts)})) AS (at, cell)")
        .selectExpr("at", f"{stranger} AS stranger")
        .groupBy("at")
        .agg(F.count("stranger") / F.count("*"), F.max("stranger"))
    )
    by_place = {at: (share, example) for at, share, example in found.collect()}
    return [by_place.get(at, (0.0, None)) for at in range(len(texts))]


def _melted(frame: DataFrame, names: list[str], as_type: str) -> DataFrame:
    values = ", ".join(f"CAST({quoted(name)} AS {as_type})" for name in names)
    return frame.selectExpr(f"posexplode(array({values})) AS (at, cell)")


def _count_kinds(melted: DataFrame, decimal: str) -> list[Row]:
    """Plain numbers are summed as they pass; other texts are parsed once each, not once a row."""
    text = F.expr("IF(x IS NULL, coalesce(cell, ''), NULL)").alias("text")
    texts = melted.groupBy("at", text).agg(
        F.count("*").alias("cells"),
        F.sum("x").alias("total"),
        F.min("x").alias("low"),
        F.max("x").alias("high"),
        F.expr("every(x = rint(x))").alias("whole"),
    )
    parsed = texts.selectExpr(
        "*",
        f"{cells.quantity('text', decimal)} AS x",
        f"{cells.date('text', None)} AS plain",
        f"{cells.date('text', 'day_first')} AS by_day",
        f"{cells.date('text', 'month_first')} AS by_month",
    )
    kind = f"""CASE
        WHEN abs(coalesce(low, x)) < double('inf') THEN 'number'
        WHEN x IS NOT NULL THEN 'infinite'
        WHEN plain IS NOT NULL THEN 'date'
        WHEN by_day IS NOT NULL THEN IF(by_month IS NULL, 'day_first', 'either_first')
        WHEN by_month IS NOT NULL THEN 'month_first'
        WHEN {cells.is_missing("text")} THEN 'missing'
        ELSE 'word'
    END"""
    sums = [
        "sum(cells) AS cells",
        "sum(coalesce(total, x * cells)) AS total",
        "min(coalesce(low, x)) AS low",
        "max(coalesce(high, x)) AS high",
        "every(coalesce(whole, x = rint(x))) AS whole",
        "sum(year(coalesce(by_day, by_month)) * cells) AS years",
        f"any({cells.hour('text')} > 0) AS timed",
    ]
    return parsed.groupBy("at", F.expr(kind).alias("kind")).agg(*map(F.expr, sums)).collect()
