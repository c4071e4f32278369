"""Tables in Spark's catalogue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import uuid4

from pyspark.errors import AnalysisException

from sparkcm.core.errors import FileError, OptionError
from sparkcm.core.notices import Notice
from sparkcm.engines.rows import Rows, Table
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.engines.spark.sql import column
from sparkcm.engines.writing import require_appendable

if TYPE_CHECKING:
    from sparkcm.engines.spark.engine import SparkEngine


@dataclass(frozen=True)
class SparkCatalogue:
    engine: "SparkEngine"

    def read(self, name: str) -> Table:
        try:
            return self.engine.table_of(self.engine.spark.table(name))
        except AnalysisException as error:
            raise FileError(
                f"Spark's catalogue has no table '{name}'. Check the name, and that this session "
                "is configured for the catalogue that holds it."
            ) from error

    def identity(self, name: str) -> tuple[object, ...] | None:
        catalogue = self.engine.spark.catalog
        try:
            if not catalogue.tableExists(name):
                return None
        except AnalysisException as error:
            message = f"'{name}' is not a table's name. Write table:DATABASE.NAME."
            raise OptionError(message) from error
        table = catalogue.getTable(name)
        return table.catalog, *(table.namespace or []), table.name.casefold()

    def notices(self, name: str) -> list[Notice]:
        spark = self.engine.spark
        if (
            name.count(".") > 1
            or spark.catalog.currentCatalog() != "spark_catalog"
            or spark.conf.get("spark.sql.catalogImplementation", None) == "hive"
        ):
            return []
        message = (
            "This session has no metastore, so the table's name is forgotten when it ends. Its "
            f"files stay in {spark.conf.get('spark.sql.warehouse.dir')}."
        )
        return [Notice("no_metastore", message)]

    def write(self, rows: Rows, name: str, mode: str, verify: Callable[[], object]) -> None:
        """By way of a second table, since Spark drops an old one before it computes the rows."""
        assert isinstance(rows, SparkRows)
        spark = self.engine.spark
        old = self.read(name).rows.schema if mode == "append" and self.identity(name) else None
        if old is not None:
            require_appendable(rows.schema, old, f"table:{name}")
        staged = ".".join([*name.split(".")[:-1], f"sparkcm_partial_{uuid4().hex[:8]}"])
        with self.engine.writing():
            try:
                rows.frame().write.saveAsTable(staged)
                verify()
                if old is not None:
                    spark.table(staged).select(*map(column, old.names)).write.insertInto(name)
                else:
                    how = "overwrite" if mode == "overwrite" else "error"
                    spark.table(staged).write.saveAsTable(name, mode=how)
            finally:
                spark.sql("DROP TABLE IF EXISTS IDENTIFIER(:name)", {"name": staged})
