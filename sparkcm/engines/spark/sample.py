"""The bounded sample, drawn in SQL."""

from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.runtime.hashing import SAMPLE
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.sampling import (
    FEWEST_A_CLASS,
    MANY_COPIES,
    Sample,
    is_lumpy,
    mean_copies,
    reweighted,
    weight_floors,
)
from sparkcm.engines.spark.counting import Layout
from sparkcm.engines.spark.passes import Passes, changed_input
from sparkcm.engines.spark.sql import pick


def draw_sample(
    rows: DataFrame, layout: Layout, class_counts: ClassCounts, passes: Passes, most: int, seed: int
) -> Sample | None:
    """Draw at most `most` rows, each with a probability in proportion to its weight.

    None if so few would tell the solver nothing.
    """
    is_whole = bool(class_counts.rows.sum() <= most)
    if not is_whole and most < FEWEST_A_CLASS * len(class_counts.rows):
        return None
    floors = np.zeros(len(class_counts.rows)) if is_whole else weight_floors(class_counts, most)
    weighted = rows if "w" in rows.columns else rows.withColumn("w", F.lit(1.0))
    content = [name for name in ("y", "p", "x") if name in rows.columns]

    def kept(frame: DataFrame, purpose: str) -> tuple[Block, Floats]:
        hashed = F.xxhash64(F.lit(seed).cast("long"), F.lit(SAMPLE), *content)
        drawn = frame.withColumn("u", F.shiftrightunsigned(hashed, 11) * F.lit(2.0**-53))
        chosen = drawn.where(f"u * {pick(floors.tolist(), 'y')} < w")
        table = passes.fetch(chosen, purpose, most)
        draws = np.asarray(table["u"])
        order = np.lexsort([table["w"], draws, table["y"]])
        return layout.block(table)[order], draws

    block, draws = kept(weighted, "draw a sample")
    if is_whole and len(block) != class_counts.rows.sum():
        raise changed_input()
    if not is_whole and (len(block) == most or is_lumpy(block, draws, floors, class_counts)):
        merged = weighted.groupBy(*content).agg(F.sum("w").alias("w"))
        block, draws = kept(merged, "draw a sample of the distinct rows")
    if (whole := block if is_whole else reweighted(block, floors, class_counts)) is None:
        return None
    return Sample(whole.merged() if mean_copies(draws) > MANY_COPIES else whole, is_whole)


def draw_by_group(
    rows: DataFrame, layout: Layout, groups: int, passes: Passes, most: int, seed: int
) -> Sample | None:
    """Draw as `draw_sample` does, with each class of each group as a class of its own."""
    rows = rows.withColumn("y", F.col("g") * layout.classes + F.col("y")).drop("g")
    weight = F.sum("w") if "w" in rows.columns else F.count("*")
    table = passes.fetch(rows.groupBy("y").agg(F.count("*"), weight), "count each group's classes")
    sizes, weights = (tally(table[0], table[at], groups * layout.classes) for at in (1, 2))
    sample = draw_sample(rows, layout, ClassCounts(sizes, weights, weights), passes, most, seed)
    if sample is None:
        return None
    places, labels = np.divmod(sample.block.labels, layout.classes)
    return replace(sample, block=replace(sample.block, labels=labels, groups=places))
