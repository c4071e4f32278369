"""`sparkcm train`: learn class probabilities, tune a rule, test it and save it."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from sparkcm.cli.fitting import Rows, run_fit
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import DataError
from sparkcm.core.progress import log
from sparkcm.engine.columns import field
from sparkcm.io.features import Encoder
from sparkcm.io.holdout import TIME
from sparkcm.io.intake import Intake
from sparkcm.ml.classifier import TunedClassifier
from sparkcm.ml.decider import Decider


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    estimator = TunedClassifier(learner=args.learner, holdout=args.holdout, folds=args.folds)
    estimator.setTimeCol(TIME if args.time else None)
    estimator._learners()  # a wrong name shows before any data is read

    def fit(rows: Rows) -> tuple[Intake, Decider]:
        # The classes are those of all rows, in case the test drew every row of a rare one.
        estimator.setParams(classes=rows.classes.labels, **rows.params)
        estimator._goal.resolve(rows.classes.with_positive(args.positive))
        log.info("Choosing the features")
        encoder = Encoder.fit(rows.table, rows.inputs, chosen=bool(args.features))
        intake = replace(rows.intake, encoder=encoder)
        frame, (features,) = intake.inputs(rows.table)
        return intake, estimator.setFeaturesCol(features).fit(frame)

    run_fit(spark, args, terminal, partial(_feature_columns, args), fit, default_test_share=0.2)


def _feature_columns(args: Namespace, frame: DataFrame) -> list[str]:
    if args.features:
        return [field(frame, name, "feature").name for name in args.features]
    others = [args.label, args.weight, args.id, args.group, args.time, *(args.ignore or ())]
    left_out = {field(frame, name, "ignored").name for name in others if name}
    if not (names := [name for name in frame.columns if name not in left_out]):
        raise DataError(f"'{args.data}' has no column left to serve as a feature.")
    return names
