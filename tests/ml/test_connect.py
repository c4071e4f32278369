"""The stages on Spark Connect, which has no JVM handle, RDD or SparkContext on the client."""

import sys

from tests.cli.test_processes import run

PROGRAM = """
import sys
from pyspark.sql import SparkSession
import sparkcm

builder = SparkSession.builder.remote("local[2]")
spark = builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
rows = spark.range(0, 600, 1, 1).selectExpr("id", "array(randn(0), randn(1)) AS features")
rows = rows.selectExpr("*", "int(features[0] + randn(2) > 0) + int(features[1] > 1) AS label")

fitted = sparkcm.TunedClassifier(metric="gmean", folds=2).fit(rows)
for _ in range(2):
    fitted.write().overwrite().save(sys.argv[1])
scored = sparkcm.TunedClassifierModel.load(sys.argv[1]).transform(rows)
counted = sparkcm.confusion_matrix(scored).to_numpy().tolist()
assert counted == fitted.evaluate(rows).to_dict()["test"]["confusion"]

tuner = sparkcm.DecisionTuner(metric="micro_f1(default=0)", maxDriverRows=0)
print(tuner.fit(scored).report.metrics()["tuning_value"])
"""


def test_the_stages_fit_save_and_decide_over_connect(tmp_path):
    outcome = run(
        *(sys.executable, "-c", PROGRAM, tmp_path / "model"),
        folder=tmp_path,
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert outcome.returncode == 0, outcome.stderr[-3_000:]
    assert float(outcome.stdout.split()[-1]) > 0.5
