"""The folder that `train` and `tune` write, and that `sparkcm.load` opens."""

import json
from dataclasses import replace
from os import PathLike
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml import Transformer
from pyspark.sql import DataFrame, SparkSession

from sparkcm.core.errors import FileError
from sparkcm.core.report import Report
from sparkcm.core.rule import Rule
from sparkcm.core.saved import check_version, missing_model, parse_json, reading
from sparkcm.engine.columns import column, field, unused_name
from sparkcm.io.files import as_pattern, write_text
from sparkcm.io.intake import Intake
from sparkcm.io.tables import Table
from sparkcm.ml.classifier import TunedClassifierModel
from sparkcm.ml.decider import Decider, refuse_existing
from sparkcm.ml.tuner import DecisionModel

VERSION = 1


class SavedModel(Transformer):
    """A model from the command line, as a Transformer of raw rows, typed or as text."""

    def __init__(self, intake: Intake, stage: Decider, report: Report) -> None:
        super().__init__()
        self._intake, self._stage, self._report = intake, stage, report

    @property
    def rule(self) -> Rule:
        """The decision rule."""
        return self._stage.rule

    @property
    def report(self) -> Report:
        """The figures of the run that made the model."""
        return self._report

    def setPredictionCol(self, value: str) -> "SavedModel":
        """Name the column that `transform` adds."""
        self._stage = self._stage.copy().setPredictionCol(value)
        return self

    def setHandleInvalid(self, value: str) -> "SavedModel":
        """'error', or 'skip' to give an invalid row a null prediction."""
        self._stage = self._stage.copy().setHandleInvalid(value)
        return self

    def evaluate(self, dataset: DataFrame) -> Report:
        """The metric on new labelled rows, beside that of the most probable class."""
        return self._evaluated(self._intake.table_of(dataset))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self._decided(self._intake.table_of(dataset))

    def _evaluated(self, table: Table) -> Report:
        notices = self._intake.check(table)
        frame, names = self._intake.inputs(self._intake.labelled(table))
        report = self._stage_for(frame, names).evaluate(frame)
        return report._amended(notices, features=self._report._data["features"])

    def _decided(self, table: Table) -> DataFrame:
        output = self._stage.getPredictionCol()
        refuse_existing(table.frame, output, "predictionCol (--prediction-col)")
        frame, names = self._intake.inputs(table, avoid=output)
        as_typed = {name: column(name) for name in table.frame.columns}
        if self.rule.groups and (group := self._intake.group):
            name = field(frame, group.column, "group").name
            spare = unused_name("group", [*frame.columns, output])
            frame = group.apply(replace(table, frame=frame.withColumn(spare, column(name))))
            as_typed[name] = column(spare).alias(name)
        decided = self._stage_for(frame, names).transform(frame)
        return decided.select(*as_typed.values(), column(output))

    def _stage_for(self, frame: DataFrame, names: list[str]) -> Decider:
        stage = self._stage.copy()
        if isinstance(stage, TunedClassifierModel):
            spare = unused_name("probability", [*frame.columns, stage.getPredictionCol()])
            return stage.setParams(featuresCol=names[0], probabilityCol=spare)
        return stage.setParams(probabilityCol=None, probabilityCols=names)

    def _write(self, spark: SparkSession, folder: str) -> None:
        self._stage.write().session(spark).save(f"{folder}/spark")
        files = {
            "input.json": _json({"version": VERSION, **self._intake.to_dict()}),
            "rule.json": self.rule.to_json() + "\n",
            "report.json": _json(self._report._data),
            "report.html": self._report.to_html(),
        }
        for name, text in files.items():
            write_text(spark, f"{folder}/{name}", text)


def load(path: str | PathLike[str]) -> SavedModel:
    """Open the folder that `sparkcm train`, `tune` or `stream` wrote, as a Transformer of raw rows.

    It has `transform`, `evaluate`, `rule` and `report`. It uses the active Spark session.
    """
    spark = SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
    folder = as_pattern(str(path).rstrip("/"))  # read through Spark, which works over Connect too

    def text_of(name: str) -> str:
        try:
            row = spark.read.text(f"{folder}/{name}", wholetext=True).head()
        except AnalysisException as error:
            raise missing_model(path, name) from error
        return row[0].removeprefix("\ufeff") if row else ""

    def read(name: str) -> Any:
        return parse_json(text_of(name), f"'{path}/{name}'")

    saved, what = read("input.json"), f"'{path}/input.json'"
    with reading(what):
        check_version(saved["version"], VERSION, what)
        if "current" in saved:  # a stream's folder, which holds a model for each recent batch
            return load(f"{str(path).rstrip('/')}/batch-{int(saved['current'][6:]):09}")
        intake = Intake.from_dict(saved)
    kind = DecisionModel if intake.encoder is None else TunedClassifierModel
    stage = kind.read().session(spark).load(f"{folder}/spark")
    rule = Rule.from_json(text_of("rule.json"))
    if rule.classes != stage.rule.classes:
        raise FileError(f"'{path}/rule.json' is for other classes than the model. Restore it.")
    stage._rule = rule  # the file that people read is the one that decides
    return SavedModel(intake, stage, Report(read("report.json")))


def _json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
