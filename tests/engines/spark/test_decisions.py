import re

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from sparkcm import DecisionModel, Rule
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.rules.policy import Policy
from sparkcm.engines.spark.compat import physical_plan
from sparkcm.table import draws
from tests.frames import predictions, scored


def tied_probabilities(classes):
    """Tenths, so that many rows lie on a boundary and the order of the additions matters."""
    return np.random.default_rng(0).multinomial(10, np.full(classes, 1 / classes), 400) / 10


def rule_of(kind, classes, atoms):
    random = np.random.default_rng(0)

    def tenths(*shape):
        return random.integers(1, 4, shape) / 10

    make = {
        "weights": lambda: ClassWeights.of(tenths(classes)),
        "offsets": lambda: ClassWeights.of(tenths(classes), tenths(classes) / 10),
        "loss": lambda: plug_in(tenths(classes, classes)),
    }[kind]
    mixture = Mixture(tuple(make() for _ in range(atoms)), (1 / atoms,) * atoms)
    return Rule(Policy(Classes(tuple(range(classes))), (mixture,)))


@pytest.mark.parametrize(
    ("kind", "classes", "atoms", "in_python"),
    [
        ("weights", 4, 1, False),
        ("offsets", 4, 3, True),
        ("loss", 6, 1, False),
        ("weights", 100, 1, False),
        ("offsets", 300, 1, True),
        ("loss", 30, 1, True),
        ("weights", 5, 60, True),
    ],
)
def test_spark_decides_as_numpy_does(spark, kind, classes, atoms, in_python):
    rule, probabilities = rule_of(kind, classes, atoms), tied_probabilities(classes)
    frame = scored(spark, probabilities, np.zeros(400))
    frame = frame.withColumn("probability", F.when(F.col("id") > 0, F.col("probability")))
    decided = DecisionModel.from_rule(rule, idCol="id", handleInvalid="skip").transform(frame)
    expected = rule.predict(
        probabilities, draw=draws.of_scores(0, probabilities, pa.array(range(400)))
    )
    assert predictions(decided).tolist() == [None, *expected[1:]]
    assert bool(re.search("EvalPython|InArrow", physical_plan(decided))) == in_python
