"""The kinds of Spark session that the suite runs on: `pytest --session KIND`."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparkcm.engines.spark.session import QUICK_START

KINDS = ("classic", "cluster", "connect", "uncached")

SPARK_HOME = Path(pyspark.__file__).parent
# What Spark needs to start executors in processes of their own, from a pip installation.
FOR_EXECUTORS = {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.12" if pyspark.__version__ < "4" else "2.13",
}


def start(kind, warehouse, ansi=True):
    os.environ.update(FOR_EXECUTORS)
    settings = {
        "spark.driver.memory": "3g",
        "spark.driver.defaultJavaOptions": QUICK_START,
        "spark.executor.defaultJavaOptions": QUICK_START,
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ansi.enabled": str(ansi).lower(),
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(warehouse),
    }
    if kind == "uncached":  # without its serializer, the server refuses every `persist`
        settings["spark.sql.cache.serializer"] = "no.such.Serializer"
    builder = SparkSession.builder.config(map=settings)
    if kind in ("connect", "uncached"):
        session = builder.remote("local[2]").getOrCreate()
        return restricted(session) if kind == "uncached" else session
    master = "local-cluster[2,1,1024]" if kind == "cluster" else "local[2]"
    return builder.master(master).getOrCreate()


def restricted(session):
    """Refuses what Databricks' serverless compute does. Apache's server cannot, so this is done
    where the requests leave the client. PySpark's own reading of settings is let through."""
    from pyspark.sql.connect.conf import RuntimeConf

    get, stub = RuntimeConf.get, session.client._stub
    execute = stub.ExecutePlan

    def withheld(conf, key, *default):
        caller = sys._getframe(1).f_globals["__name__"]
        if not caller.startswith("pyspark") and key != "spark.sql.session.timeZone":
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] {key}")
        return get(conf, key, *default)

    def checked(request, **options):
        if b"input_file_name" in request.SerializeToString():
            raise AnalysisException("[UC_COMMAND_NOT_SUPPORTED] input_file_name")
        return execute(request, **options)

    RuntimeConf.get, stub.ExecutePlan = withheld, checked
    return session
