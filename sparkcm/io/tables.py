"""The one way in: a file, folder, glob or catalogue table as a DataFrame."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import AtomicType, StringType, StructField, StructType

from sparkcm.core.errors import DataError, FileError, NoRowsError, OptionError, listing, suggestion
from sparkcm.core.notices import Notice
from sparkcm.engine.sql import literal
from sparkcm.io import delimited
from sparkcm.io.dialect import MAX_COLUMNS, Sample, decimal_mark, decode
from sparkcm.io.failures import explained
from sparkcm.io.files import MAX_ORDERED_FILES, TABLE_PREFIX, Location, data_files
from sparkcm.io.libsvm import read_libsvm

FORMATS = ("csv", "tsv", "parquet", "orc", "json", "jsonl", "libsvm")

_SAMPLE_BYTES = 256 << 10
_LIBSVM_NAME = re.compile(r"\.(libsvm|svm)(\.\w+)?$", re.IGNORECASE)
_LIBSVM_LINE = re.compile(r"\s*[-+\d][-+\d.,eE]*\s+(qid:\d+\s+)?\d+:[-+\d.eE]+(\s|$)")
_UNREADABLE = {
    b"PK\x03\x04": "a spreadsheet (.xlsx) or a zip archive. Save the sheet as CSV, or unzip it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet (.xls). Save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. End its name in .gz, or decompress it",
    b"BZh91AY": "compressed with bzip2. End its name in .bz2, or decompress it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Decompress it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. If it is LIBSVM, pass --input-format libsvm; else use gzip",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"Obj\x01": "an Avro file. Save it as Parquet",
}


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. Whatever is None is worked out from its content."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool = True
    usual_decimal: str | None = None  # the training file's, for one whose numbers prove neither

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise OptionError(
                f"There is no input format '{self.format}'.{suggestion(self.format or '', FORMATS)}"
                f" The formats are: {listing(FORMATS)}."
            )
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal must be '.' or ',', not '{self.decimal}'.")
        if self.delimiter in ("tab", "\\t") or (self.format == "tsv" and not self.delimiter):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'[^"\\\r\n\0]', self.delimiter):
            raise OptionError(
                f"--delimiter must be one character or 'tab', not {self.delimiter!r}."
            )


@dataclass(frozen=True)
class Table:
    """Rows as the user saved them. In text formats every cell is the string that was typed."""

    frame: DataFrame
    format: str = "csv"  # or parquet, orc, json, libsvm, table
    notices: tuple[Notice, ...] = ()
    decimal: str = "."


def read_table(spark: SparkSession, source: str, options: ReadOptions | None = None) -> Table:
    """Open a file, folder, glob, URI or table:NAME, whose format its name and content tell."""
    options = options or ReadOptions()
    decimal = options.decimal or "."
    if source.startswith(TABLE_PREFIX):
        return Table(
            _read_catalogue(spark, source.removeprefix(TABLE_PREFIX)), "table", (), decimal
        )
    root = Location.of(spark, source)
    if not (files := [file for file in data_files(root) if file.size()]):
        raise NoRowsError(f"'{root}' is empty. Check the export that made it.")
    with explained(str(root)):
        match options.format or _common_format(files, options):
            case "csv" | "tsv":
                return _read_csv(root, files, options)
            case "json" | "jsonl":
                return Table(_read_json(root, files, options), "json", (), decimal)
            case "libsvm":
                return Table(read_libsvm(spark, [file.pattern for file in files]), "libsvm")
            case columnar:
                return Table(_read_typed(root, files, columnar, {}), columnar, (), decimal)


def _common_format(files: list[Location], options: ReadOptions) -> str:
    by_suffix = {file.name.rpartition(".")[2] if "." in file.name else "": file for file in files}
    found = {_format(file, options): file for file in by_suffix.values()}
    if len(found) > 1:
        kinds = listing(f"{format} ('{file.name}')" for format, file in found.items())
        raise DataError(f"The files are of several formats: {kinds}. Pass a glob for one of them.")
    return next(iter(found))


def _format(file: Location, options: ReadOptions) -> str:
    if _LIBSVM_NAME.search(file.name):
        return "libsvm"
    head = file.head(8192)
    for magic, what in _UNREADABLE.items():
        if head.startswith(magic):
            raise FileError(f"'{file}' is {what}.")
    if re.match(rb"PAR1[\x00-\x1f]", head):
        return "parquet"
    if head.startswith(b"ORC") and (file.name.lower().endswith(".orc") or b"\0" in head):
        return "orc"
    text, _ = decode(head, False, options.encoding, str(file))
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
        return "json"
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    first_filled = next((line for line in lines if not re.fullmatch(r"[-+\d.\s]+", line)), "")
    return "libsvm" if _LIBSVM_LINE.match(first_filled) else "csv"


def _read_catalogue(spark: SparkSession, name: str) -> DataFrame:
    try:
        return spark.table(name)
    except AnalysisException as error:
        raise FileError(
            f"Spark's catalogue has no table '{name}'. Check the name, and that this session is "
            "configured for the catalogue that holds it."
        ) from error


def _read_csv(root: Location, files: list[Location], options: ReadOptions) -> Table:
    size = max(_SAMPLE_BYTES // len(files), _SAMPLE_BYTES // 16)
    scans, notices = [], []
    samples: list[Sample] = []
    for file in files:
        scan, sample = delimited.inspect(
            file,
            size,
            delimiter=options.delimiter,
            encoding=options.encoding,
            header=options.header,
        )
        scans.append(scan)
        notices += sample.notices
        if sample.rows and len(samples) < MAX_ORDERED_FILES:
            samples.append(sample)
    if not samples:
        raise NoRowsError(f"'{root}' has a header but no rows. Check the export that made it.")
    delimited.require_same_columns(files, scans)
    decimal = options.decimal or decimal_mark(samples, str(root), options.usual_decimal)

    groups: dict[object, tuple[delimited.Scan, list[Location]]] = {}
    for file, scan in zip(files, scans, strict=True):
        key = file.uri if len(files) <= MAX_ORDERED_FILES else scan
        groups.setdefault(key, (scan, []))[1].append(file)
    keys = _partition_keys(root, files[0])
    frames = [scan.read(root.spark, group, keys) for scan, group in groups.values()]
    return Table(_stacked(frames), "csv", tuple(notices[:10]), decimal)


def _partition_keys(root: Location, file: Location) -> dict[str, str]:
    """SQL for the columns that a folder keeps in its paths, such as year=2024."""
    names = (
        re.findall(r"/([^/=]+)=[^/]*(?=/)", file.uri[len(root.uri) :]) if root.holds(file) else []
    )

    def value(name: str) -> str:
        escaped = (
            f"regexp_extract(_metadata.file_path, {literal(f'.*/{re.escape(name)}=([^/]*)/')})"
        )
        # Escaped twice: once as a folder's name, and once as a URI.
        plain = f"url_decode(replace(url_decode(replace({escaped}, '+', '%2B')), '+', '%2B'))"
        return f"nullif({plain}, '__HIVE_DEFAULT_PARTITION__')"

    return {name: value(name) for name in names}


def _read_json(root: Location, files: list[Location], options: ReadOptions) -> DataFrame:
    text, encoding = decode(files[0].head(_SAMPLE_BYTES), False, options.encoding, str(files[0]))
    if encoding != "utf-8":
        raise FileError(f"'{files[0]}' is JSON, but not in UTF-8. Save it again as UTF-8.")
    settings = {"mode": "FAILFAST", "multiLine": str(text.lstrip().startswith("["))}

    def as_typed(schema: StructType) -> StructType:
        """Spark sorts the keys and rewrites the numbers; undo both."""

        def position(field: StructField) -> int:
            return text.find(json.dumps(field.name, ensure_ascii=False) + ":") % (len(text) + 1)

        return StructType(
            [
                StructField(each.name, StringType())
                if isinstance(each.dataType, AtomicType)
                else each
                for each in sorted(schema, key=position)
            ]
        )

    return _read_typed(root, files, "json", settings, as_typed)


def _read_typed(
    root: Location,
    files: list[Location],
    format: str,
    settings: dict[str, str],
    adapt: Callable[[StructType], StructType] = lambda schema: schema,
) -> DataFrame:
    """Formats that name their own columns, under one schema for all the files."""
    settings = settings | {"mergeSchema": "true"}
    if _partition_keys(root, files[0]):
        settings["basePath"] = root.uri
    else:
        settings["recursiveFileLookup"] = "true"
    paths = [file.pattern for file in files]
    schema = adapt(root.spark.read.load(paths, format, **settings).schema)
    if len(schema) > MAX_COLUMNS:
        raise DataError(
            f"'{root}' has {len(schema):,} columns; the limit is {MAX_COLUMNS:,}. "
            "Put the features in one column of vectors."
        )
    groups = [[path] for path in paths] if len(paths) <= MAX_ORDERED_FILES else [paths]
    frames = [root.spark.read.load(group, format, schema, **settings) for group in groups]
    return _stacked(frames)


def _stacked(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda above, below: above.unionByName(below), frames)
