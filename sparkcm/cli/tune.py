"""`sparkcm tune`: tune a rule on existing scores, and save it."""

from argparse import Namespace

from pyspark.sql import DataFrame, SparkSession

from sparkcm.cli.fitting import Rows, run_fit
from sparkcm.cli.terminal import Terminal
from sparkcm.engine.columns import field
from sparkcm.io.intake import Intake
from sparkcm.io.values import with_numbers
from sparkcm.ml.decider import Decider
from sparkcm.ml.tuner import DecisionTuner


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    def score_columns(frame: DataFrame) -> list[str]:
        return [field(frame, name, "score").name for name in args.scores]

    def fit(rows: Rows) -> tuple[Intake, Decider]:
        tuner = DecisionTuner(probabilityCols=rows.inputs, classes=args.classes, **rows.params)
        model = tuner.fit(with_numbers(rows.table, rows.inputs, "score"))
        return rows.intake.with_scores(rows.table.frame, rows.inputs), model

    run_fit(spark, args, terminal, score_columns, fit, default_test_share=0)
