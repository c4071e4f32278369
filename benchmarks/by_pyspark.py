"""A plain PySpark job, with Spark's defaults. It tunes nothing.

`python -m benchmarks.by_pyspark train DATA MODEL`, or `predict MODEL DATA OUT`.
"""

import json
import sys

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession


def read(data: str) -> DataFrame:
    spark = SparkSession.builder.config("spark.log.level", "OFF")
    spark = spark.config("spark.ui.showConsoleProgress", "false")
    return spark.getOrCreate().read.csv(data, header=True, inferSchema=True)


def train(data: str, folder: str) -> None:
    rows = read(data)
    texts = [name for name, kind in rows.dtypes if kind == "string"]
    numbers = [name for name, kind in rows.dtypes if kind == "double"]
    codes, hot = ([f"{name}_{suffix}" for name in texts] for suffix in ("code", "hot"))
    rows = rows.withColumn("label", rows["label"].cast("double"))
    training, test = rows.randomSplit([0.8, 0.2], seed=0)
    model = Pipeline(
        stages=[
            StringIndexer(inputCols=texts, outputCols=codes, handleInvalid="keep"),
            OneHotEncoder(inputCols=codes, outputCols=hot),
            VectorAssembler(inputCols=numbers + hot, outputCol="features"),
            LogisticRegression(),
        ]
    ).fit(training)
    cells = model.transform(test).groupBy("label", "prediction").count().collect()
    hits = sum(count for label, decision, count in cells if label and decision)
    errors = sum(count for label, decision, count in cells if label != decision)
    model.write().overwrite().save(folder)
    print(json.dumps({"test": {"value": 2 * hits / (2 * hits + errors)}}))


def predict(folder: str, data: str, out: str) -> None:
    rows = read(data)
    decided = PipelineModel.load(folder).transform(rows).select(*rows.columns, "prediction")
    decided.write.csv(out, header=True, mode="overwrite")


if __name__ == "__main__":
    (train if sys.argv[1] == "train" else predict)(*sys.argv[2:])
