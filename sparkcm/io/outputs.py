"""Where results may go, and how rows are written there."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, MapType, StructType

from sparkcm.core.errors import DataError, FileError, OptionError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.shortening import clipped
from sparkcm.engine.columns import quoted
from sparkcm.io.failures import explained
from sparkcm.io.files import TABLE_PREFIX, Location
from sparkcm.io.libsvm import libsvm_lines
from sparkcm.io.staging import move_in, roll_back, swap, workspace_for

_SUFFIXES = (".csv", ".tsv", ".parquet", ".libsvm")
_NESTED = (ArrayType, MapType, StructType)
_MODEL_FILES = {"rule.json", "report.json"}
_MARKER = "_SPARKCM"  # in a Parquet folder of ours; readers skip names that begin with "_"


def check_target(
    spark: SparkSession, path: str, overwrite: bool, sources: Sequence[str] = ()
) -> None:
    """Refuse a model folder that is in the way, before any work is done."""
    target = Location.of(spark, path).resolved()
    if _is_taken(target):
        _protect(target, sources, folder_of=_MODEL_FILES)
        if not overwrite:
            raise FileError(f"'{target}' already exists. Pass --overwrite, or another --out.")


@contextmanager
def staged_folder(
    spark: SparkSession, path: str, overwrite: bool, sources: Sequence[str] = ()
) -> Iterator[str]:
    """An empty folder to fill, which takes the place of `path` if the block succeeds."""
    check_target(spark, path, overwrite, sources)
    target = Location.of(spark, path).resolved()
    with workspace_for(target) as workspace:
        staged = workspace / "new"
        staged.make_folder()
        yield staged.uri
        check_target(spark, path, overwrite, sources)  # training may have taken hours
        swap(staged, target)


def check_output(
    spark: SparkSession,
    target: str,
    mode: str,
    sources: Sequence[str] = (),
    way_out: str = "--mode overwrite or --mode append",
) -> None:
    """Refuse what `write_table` would refuse, before any work is done."""
    if target.startswith(TABLE_PREFIX):
        tables = {_table_id(spark, each) for each in sources if each.startswith(TABLE_PREFIX)}
        taken = _table_id(spark, target) is not None
        if taken and _table_id(spark, target) in tables:
            raise FileError(f"'{target}' is also the input. Choose another --out.")
    else:
        is_folder = _suffix(target) == ".parquet"
        place = Location.of(spark, target).resolved()
        if taken := _is_taken(place) or (place.exists() and not is_folder):
            _protect(place, sources, folder_of={_MARKER} if is_folder else None)
    if taken and mode == "error":
        raise FileError(f"'{target}' already exists. Pass {way_out}, or another --out.")


def write_table(
    frame: DataFrame, target: str, mode: str = "error", sources: Sequence[str] = ()
) -> None:
    """Write the rows, in order, in the format that the target's name tells."""
    spark = frame.sparkSession
    check_output(spark, target, mode, sources)
    if target.startswith(TABLE_PREFIX):
        with explained():
            return _write_catalogue(frame, target.removeprefix(TABLE_PREFIX), mode)
    place, suffix = Location.of(spark, target).resolved(), _suffix(target)
    appending = mode == "append" and _is_taken(place)
    with explained(), workspace_for(place) as workspace:
        staged, parts = workspace / "new", workspace / "parts"
        if suffix == ".parquet":
            if appending:
                return _append_parquet(frame, parts, place)
            frame.write.parquet(staged.uri)
            (staged / _MARKER).write()
        else:
            header = b"" if suffix == ".libsvm" else _header(frame, suffix)
            start = _to_extend(place, header) if appending else [header]
            _write_lines(frame, suffix, parts)
            staged.write(*start, *_parts(parts))
        return swap(staged, place)


def if_fleeting(spark: SparkSession, target: str) -> list[Notice]:
    """A notice, if the target is a table in a catalogue that ends with the session."""
    if (
        not target.startswith(TABLE_PREFIX)
        or target.count(".") > 1
        or spark.catalog.currentCatalog() != "spark_catalog"
        or spark.conf.get("spark.sql.catalogImplementation", None) == "hive"
    ):
        return []
    message = (
        "This session has no metastore, so the table's name is forgotten when it ends. Its files "
        f"stay in {spark.conf.get('spark.sql.warehouse.dir')}."
    )
    return [Notice("no_metastore", message)]


def _suffix(target: str) -> str:
    for suffix in _SUFFIXES:
        if target.lower().rstrip("/").endswith(suffix):
            return suffix
    raise OptionError(
        f"The name '{target}' does not tell a format. End it in {listing(_SUFFIXES)}, "
        "or use table:NAME."
    )


def _is_taken(target: Location) -> bool:
    return target.exists() and (not target.is_folder() or bool(target.children()))


def _protect(target: Location, sources: Sequence[str], folder_of: set[str] | None) -> None:
    """Refuse to replace an input, or anything but a file or a folder with our own files in it."""
    for source in sources:
        if source.startswith(TABLE_PREFIX):
            continue
        for match in Location.of(target.spark, source).matches():
            if target.holds(real := match.resolved()) or real.holds(target):
                raise FileError(
                    f"Writing '{target}' would change the input '{source}'. Choose another --out."
                )
    if folder_of == _MODEL_FILES and (target / "checkpoint").exists():
        raise FileError(f"'{target}' holds a stream's state. Choose another --out.")
    if folder_of is None:
        is_ours = not target.is_folder()
    else:
        is_ours = target.is_folder() and folder_of <= {each.name for each in target.children()}
    if not is_ours:
        raise FileError(
            f"'{target}' already exists, and sparkcm did not write it. "
            "Choose another --out, or remove it yourself."
        )


def _parts(folder: Location) -> list[Location]:
    return [file for file in folder.children() if file.name.startswith("part-")]


def _delimiter(suffix: str) -> str:
    return "\t" if suffix == ".tsv" else ","


def _header(frame: DataFrame, suffix: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=_delimiter(suffix), lineterminator="\n").writerow(frame.columns)
    return line.getvalue().encode()


def _to_extend(file: Location, header: bytes) -> list[bytes | Location]:
    """What new lines are to follow."""
    if not file.size():
        return [header]
    if header and file.head(len(header)) != header:
        expected = clipped(header.decode().strip(), 200)
        raise DataError(
            f"Cannot append to '{file}': its first line is not {expected!r}. "
            "Choose another --out, or pass --mode overwrite."
        )
    return [file] if file.last_byte() == b"\n" else [file, b"\n"]


def _write_lines(frame: DataFrame, suffix: str, folder: Location) -> None:
    if suffix == ".libsvm":
        return libsvm_lines(frame).write.text(folder.uri, compression="none")

    frame = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    cells = [
        f"to_json({each.name})" if isinstance(each.dataType, _NESTED) else f"string({each.name})"
        for each in frame.schema
    ]
    return frame.selectExpr(*cells).write.csv(
        folder.uri,
        sep=_delimiter(suffix),
        escape='"',
        emptyValue="",
        lineSep="\n",
        compression="none",
        ignoreLeadingWhiteSpace=False,
        ignoreTrailingWhiteSpace=False,
    )


def _append_parquet(frame: DataFrame, parts: Location, target: Location) -> None:
    roll_back(target)
    _require_appendable(frame, frame.sparkSession.read.parquet(target.pattern), str(target))
    frame.write.parquet(parts.uri)
    numbered = enumerate(_parts(parts), start=len(_parts(target)))  # on, to keep the rows' order
    move_in(target, [(p, f"part-{at:05}-{p.name.split('-', 2)[2]}") for at, p in numbered])


def _require_appendable(new: DataFrame, old: DataFrame, target: str) -> None:
    if odd := set(new.dtypes) ^ set(old.dtypes):
        shown = listing(f"{name} ({kind})" for name, kind in sorted(odd))
        raise DataError(
            f"Cannot append to '{target}': the old and new rows differ in {shown}. "
            "Choose another --out, or pass --mode overwrite."
        )


def _table_id(spark: SparkSession, target: str) -> tuple[object, ...] | None:
    """What is the same for every spelling of a table's name; None if there is no such table."""
    name = target.removeprefix(TABLE_PREFIX)
    try:
        if not spark.catalog.tableExists(name):
            return None
    except AnalysisException as error:
        raise OptionError(f"'{name}' is not a table's name. Write table:DATABASE.NAME.") from error
    table = spark.catalog.getTable(name)
    return table.catalog, *(table.namespace or []), table.name.casefold()


def _write_catalogue(frame: DataFrame, name: str, mode: str) -> None:
    spark = frame.sparkSession
    if not spark.catalog.tableExists(name):
        return frame.write.saveAsTable(name)
    if mode == "append":
        old = spark.table(name)
        _require_appendable(frame, old, TABLE_PREFIX + name)
        return frame.select(*map(quoted, old.columns)).write.insertInto(name)
    # Spark drops the old table before it computes the new rows, so compute them first.
    staged = ".".join([*name.split(".")[:-1], f"sparkcm_partial_{uuid4().hex[:8]}"])
    try:
        frame.write.saveAsTable(staged)
        return spark.table(staged).write.saveAsTable(name, mode="overwrite")
    finally:
        spark.sql("DROP TABLE IF EXISTS IDENTIFIER(:name)", {"name": staged})
