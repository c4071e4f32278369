"""`sparkcm train`: learn class probabilities, tune a rule, test it and save it."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession

from sparkcm.cli.fitting import Rows, run_fit
from sparkcm.cli.terminal import Terminal
from sparkcm.core.progress import log
from sparkcm.io.features import Encoder
from sparkcm.io.intake import Intake, input_columns
from sparkcm.io.splitting import TIME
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

    others = args.label, args.weight, args.id, args.group, args.time, *(args.ignore or ())
    features = partial(input_columns, named=args.features, role="feature", others=others)
    run_fit(spark, args, terminal, features, fit, default_test_share=0.2)
