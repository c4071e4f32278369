"""The commands on URIs, on a Hadoop file system that is not the local one, and on tables."""

import shutil
from dataclasses import replace
from unittest.mock import Mock

import pandas as pd
import pytest

import sparkcm
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.files.locations import data_files
from tests.frames import whole
from tests.test_saved import SAVED

ROWS = pd.read_csv(SAVED / "rows.csv")


@pytest.fixture(params=["file", "viewfs"])
def root(request, spark, tmp_path):
    """A URI for a folder that holds rows.csv."""
    shutil.copy(SAVED / "rows.csv", tmp_path)
    if request.param == "file":
        return tmp_path.as_uri()
    table = f"mounts{abs(hash(tmp_path))}"
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set(f"fs.viewfs.mounttable.{table}.link./data", tmp_path.as_uri())
    return f"viewfs://{table}/data"


def test_a_model_is_written_replaced_and_read_by_its_uri(spark_cli, root):
    command = ["tune", f"{root}/rows.csv", "--scores", "score", "--out", f"{root}/model", "--json"]
    assert spark_cli(*command, "--metric", "accuracy").status == 0
    rule = spark_cli(*command, "--metric", "f1", "--overwrite").report["rule"]
    assert spark_cli("export", f"{root}/model").report == rule
    assert sparkcm.load(f"{root}/model").report.to_dict()["metric"] == "f1"


@pytest.mark.parametrize("root", ["viewfs"], indirect=True)
def test_a_folders_files_and_their_sizes_come_from_one_listing(spark, root, tmp_path):
    for number in range(30):
        (tmp_path / f"more-{number}.csv").write_text("x" * number)
    folder = location_of(spark, root)
    folder = replace(folder, system=Mock(wraps=folder.system))
    sizes = sorted(file.size() for file in data_files(folder))
    assert sizes[:30] == list(range(30))
    assert len(folder.system.method_calls) <= 3


def check_modes(spark_cli, spark, source, target):
    def written(*mode):
        status = spark_cli("predict", SAVED / "scores-1", source, "--out", target, *mode).status
        return status, len(
            whole(read_table(SparkEngine(spark, 0), target).rows)["prediction"].drop_null()
        )

    assert written() == (0, len(ROWS))
    assert written("--mode", "error") == (2, len(ROWS))
    assert written("--mode", "append") == (0, 2 * len(ROWS))
    assert written("--mode", "overwrite") == (0, len(ROWS))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_each_mode_works_on_a_uri(spark_cli, spark, root, name):
    check_modes(spark_cli, spark, f"{root}/rows.csv", f"{root}/{name}")


def test_each_mode_works_from_table_to_table(spark_cli, spark):
    spark.createDataFrame(ROWS[["score"]]).write.saveAsTable("scores")
    check_modes(spark_cli, spark, "table:scores", "table:decisions")
