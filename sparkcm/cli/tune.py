"""`sparkcm tune`: tune a rule on existing scores, and save it."""

from argparse import Namespace
from functools import partial

from pyspark.sql import SparkSession

from sparkcm.cli.fitting import Rows, run_fit
from sparkcm.cli.terminal import Terminal
from sparkcm.io.intake import Intake, input_columns
from sparkcm.io.values import with_numbers
from sparkcm.ml.decider import Decider
from sparkcm.ml.tuner import DecisionTuner


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    def fit(rows: Rows) -> tuple[Intake, Decider]:
        tuner = DecisionTuner(probabilityCols=rows.inputs, classes=args.classes, **rows.params)
        model = tuner.fit(with_numbers(rows.table, rows.inputs, "score"))
        return rows.intake.with_scores(rows.table.frame, rows.inputs), model

    scores = partial(input_columns, named=args.scores, role="score")
    run_fit(spark, args, terminal, scores, fit, default_test_share=0)
