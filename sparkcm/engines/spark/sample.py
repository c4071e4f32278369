"""The bounded sample: all of each rare class and a part of each large one, weighted."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.source import Sample
from sparkcm.engines.spark.counting import Layout
from sparkcm.engines.spark.passes import Passes, changed_input
from sparkcm.engines.spark.sql import pick
from sparkcm.table.hashing import SAMPLE

_FEWEST_A_CLASS = 20
_MANY_COPIES = 10


def draw_sample(
    rows: DataFrame, layout: Layout, class_counts: ClassCounts, passes: Passes, most: int, seed: int
) -> Sample | None:
    """At most `most` rows, each kept with a chance in proportion to its weight.

    None if so few would tell the solver nothing.
    """
    is_whole = bool(class_counts.rows.sum() <= most)
    if not is_whole and most < _FEWEST_A_CLASS * len(class_counts.rows):
        return None
    # A row is sure to be kept from this weight up, and any other kept row is given this weight.
    floors = (
        np.zeros(len(class_counts.rows))
        if is_whole
        else _floors(class_counts, most - 5 * np.sqrt(most))
    )
    weighted = rows if "w" in rows.columns else rows.withColumn("w", F.lit(1.0))

    def kept(frame: DataFrame, purpose: str) -> pa.Table:
        hashed = F.xxhash64(F.lit(seed).cast("long"), F.lit(SAMPLE), "y", "p")
        drawn = frame.withColumn("u", F.shiftrightunsigned(hashed, 11) * F.lit(2.0**-53))
        chosen = drawn.where(f"u * {pick(floors.tolist(), 'y')} < w")
        table = passes.fetch(chosen, purpose, most)
        return table.sort_by([("y", "ascending"), ("u", "ascending"), ("w", "ascending")])

    table = kept(weighted, "draw a sample")
    if is_whole and len(table) != class_counts.rows.sum():
        raise changed_input()
    if not is_whole and (len(table) in (0, most) or _is_lumpy(table, floors, class_counts)):
        # Equal rows hash alike, and are kept or lost together. Summed first, they are one row.
        merged = weighted.groupBy("y", "p").agg(F.sum("w").alias("w"))
        table = kept(merged, "draw a sample of the distinct rows")
    block = layout.block(table)
    block = Block(block.scores, block.labels, np.maximum(block.weights, floors[block.labels]))
    drawn = np.bincount(block.labels, block.weights, len(floors))
    if ((drawn == 0) & (class_counts.rows > 0)).any():
        return None
    if not is_whole:
        factors = class_counts.weights[block.labels] / drawn[block.labels]
        # Float32 drops the last bits of the sums, which vary with the partitioning.
        weights = (block.weights * factors).astype(np.float32).astype(np.float64)
        block = Block(block.scores, block.labels, weights)
    return Sample(block.merged() if _copies(table) > _MANY_COPIES else block, is_whole)


def draw_by_group(
    rows: DataFrame, layout: Layout, groups: int, passes: Passes, most: int, seed: int
) -> Sample | None:
    """The same, with each class of each group as a class of its own."""
    rows = rows.withColumn("y", F.col("g") * layout.classes + F.col("y")).drop("g")
    weight = F.sum("w") if "w" in rows.columns else F.count("*")
    table = passes.fetch(rows.groupBy("y").agg(F.count("*"), weight), "count each group's classes")
    sizes, weights = (tally(table[0], table[at], groups * layout.classes) for at in (1, 2))
    sample = draw_sample(rows, layout, ClassCounts(sizes, weights, weights), passes, most, seed)
    if sample is None:
        return None
    places, labels = np.divmod(sample.block.labels, layout.classes)
    return Sample(Block(sample.block.scores, labels, sample.block.weights, places), sample.is_whole)


def _floors(class_counts: ClassCounts, budget: float) -> Floats:
    """Share the budget evenly among the classes; what a small one leaves goes to the others."""
    sizes = np.sort(class_counts.rows)
    even_shares = (budget - (np.cumsum(sizes) - sizes)) / np.arange(len(sizes), 0, -1)
    quota = even_shares[np.argmax(even_shares < sizes)]
    return (
        np.where(class_counts.rows > quota, class_counts.weights / quota, 0)
        .astype(np.float32)
        .astype(float)
    )


def _is_lumpy(table: pa.Table, floors: Floats, class_counts: ClassCounts) -> bool:
    labels = np.asarray(table["y"])
    drawn = np.bincount(labels, np.maximum(table["w"], floors[labels]), len(floors))
    allowed = 6 * np.sqrt(class_counts.weights * floors) + 1e-9 * class_counts.weights
    return (
        bool((np.abs(drawn - class_counts.weights) > allowed).any())
        or _copies(table) > _MANY_COPIES
    )


def _copies(table: pa.Table) -> float:
    """How many copies the average row has."""
    _, copies = np.unique(np.asarray(table["u"]), return_counts=True)
    return float(copies @ copies / len(table))
