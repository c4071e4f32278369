"""Tables in Spark's catalogue."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from sparkcm.core.errors import DataError, FileError, OptionError, counted, listing
from sparkcm.core.notices import Notice, warn
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.engines.spark.sql import column
from sparkcm.engines.writing import differences, require_appendable, require_written
from sparkcm.files.locations import TABLE_PREFIX
from sparkcm.rows import Rows, Table
from sparkcm.table.kernels import added

if TYPE_CHECKING:
    from sparkcm.engines.spark.engine import SparkEngine

_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"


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
            or compat.setting(spark, "spark.sql.catalogImplementation") != "in-memory"
        ):
            return []
        message = (
            "This session has no metastore, so the table's name is forgotten when it ends. Its "
            f"files stay in {compat.setting(spark, 'spark.sql.warehouse.dir')}."
        )
        return [Notice("no_metastore", message)]

    def write(self, rows: Rows, name: str, mode: str, verify: Callable[[], object]) -> None:
        """Write by way of a second table, since Spark empties an old one before it has the rows."""
        assert isinstance(rows, SparkRows)
        spark, target = self.engine.spark, f"{TABLE_PREFIX}{name}"
        self._filler(rows.schema, name, mode)  # refuse other columns before any work is done
        rows, count = rows.watch(added(len))
        staged = ".".join([*name.split(".")[:-1], f"sparkcm_partial_{uuid4().hex[:8]}"])
        is_only_copy = False
        try:
            with self.engine.writing():
                rows.frame().write.saveAsTable(staged)
                verify()
                require_written(spark.table(staged).count(), count(), "row", target)
                fill = self._filler(rows.schema, name, mode)  # the rows may have taken hours
                is_only_copy = True
                fill(spark.table(staged))
                if mode != "append" and (found := spark.table(name).count()) != count():
                    raise FileError(
                        f"'{target}' has {counted(found, 'row')} after {count():,} were written. "
                        "It may keep partitions that got no new rows, or have another writer."
                    )
                is_only_copy = False
        finally:
            if is_only_copy:
                message = (
                    f"The write to '{target}' did not finish. All the new rows are kept in the "
                    f"table {staged}; copy them from there, and drop it."
                )
                warn([Notice("unfinished_write", message)])
            else:
                spark.sql("DROP TABLE IF EXISTS IDENTIFIER(:name)", {"name": staged})

    def _filler(self, schema: pa.Schema, name: str, mode: str) -> Callable[[DataFrame], None]:
        """Return the write that keeps an old table's format, location and partitions."""
        if self.identity(name) is None:
            return lambda frame: frame.write.saveAsTable(name)
        if mode == "error":
            raise FileError(f"'{TABLE_PREFIX}{name}' already exists. Choose another --out.")
        old, spark = self.read(name).rows.schema, self.engine.spark
        if mode == "append":
            require_appendable(schema, old, f"{TABLE_PREFIX}{name}")
        if not (odd := differences(schema, old)):
            return partial(_insert, name, old.names, mode == "overwrite")
        is_laid_out = any(x.isPartition or x.isBucket for x in spark.catalog.listColumns(name))
        if is_laid_out or spark.catalog.getTable(name).tableType != "MANAGED":
            raise DataError(
                f"Cannot overwrite '{TABLE_PREFIX}{name}' and keep its location and partitions: "
                f"the old and new rows differ in {listing(odd)}. Drop the table, or choose "
                "another --out."
            )
        facts = spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": name}).collect()
        provider = {key: value for key, value, *_ in facts}.get("Provider")
        return lambda frame: frame.write.saveAsTable(
            name, provider, "overwrite", overwriteSchema="true"
        )


def _insert(name: str, columns: list[str], overwrite: bool, frame: DataFrame) -> None:
    """Insert the rows. In Spark's dynamic mode, partitions without new rows would keep old ones."""
    settings = frame.sparkSession.conf
    is_dynamic = (compat.setting(frame.sparkSession, _OVERWRITE_MODE) or "").lower() == "dynamic"
    if is_dynamic:
        settings.set(_OVERWRITE_MODE, "static")
    try:
        frame.select(*map(column, columns)).write.insertInto(name, overwrite)
    finally:
        if is_dynamic:
            settings.set(_OVERWRITE_MODE, "dynamic")
