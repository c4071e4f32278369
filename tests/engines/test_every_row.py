"""Files that a careless reader takes with too few rows, too many, or other values."""

import datetime
import gzip
import json
import lzma

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from sparkcm.core.errors import DataError, FileError
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.files.formats import ReadOptions
from sparkcm.files.locations import LocalLocation
from sparkcm.files.table_logs import require_followable
from sparkcm.table.dates import read_dates
from tests.frames import tuples, whole

OBJECTS = [json.dumps({"n": n}) for n in range(100)]


def array(objects):
    return f"[{','.join(objects)}]"


def values(engine, path, **options):
    return [
        int(row[0]) for row in tuples(read_table(engine, str(path), ReadOptions(**options)).rows)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "".join(OBJECTS),
        "\n".join(array(OBJECTS[at : at + 10]) for at in range(0, 100, 10)),
        "\n".join(OBJECTS[:50]) + "\n".join(OBJECTS[50:]),
    ],
    ids=["no line ends", "an array on each line", "two files joined"],
)
def test_json_with_several_values_on_a_line_is_refused(engine, tmp_path, text):
    (tmp_path / "rows.json").write_text(text)
    with pytest.raises(DataError, match="one whole object on each line"):
        values(engine, tmp_path / "rows.json")


def test_a_folder_may_hold_an_array_and_lines(engine, tmp_path):
    (tmp_path / "a.json").write_text(array(OBJECTS[:50]))
    (tmp_path / "b.json").write_text("\n".join(OBJECTS[50:]))
    assert values(engine, tmp_path) == list(range(100))


@pytest.fixture
def in_los_angeles(spark):
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("America/Los_Angeles"))
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    yield
    zones.setDefault(before)
    spark.conf.unset("spark.sql.session.timeZone")


@pytest.mark.parametrize("form", ["instant", "no zone", "int96", "orc", "folder"])
def test_the_hour_is_the_same_in_any_time_zone(engine, in_los_angeles, tmp_path, form):
    kind = pa.timestamp("us", "UTC" if form in ("instant", "int96") else None)
    table = pa.table({"at": pa.array([datetime.datetime(2024, 1, 1, 3)], kind)})
    if form == "orc":
        orc.write_table(table, tmp_path / "rows.orc")
    elif form == "folder":
        (folder := tmp_path / "at=2024-01-01 03%3A00%3A00").mkdir()
        parquet.write_table(pa.table({"x": [1]}), folder / "rows.parquet")
    else:
        path = tmp_path / "rows.parquet"
        parquet.write_table(table, path, use_deprecated_int96_timestamps=form == "int96")
    times = whole(read_table(engine, str(tmp_path)).rows)["at"].combine_chunks()
    assert read_dates(times).hours.tolist() == [3]


def test_a_streaming_sink_has_the_rows_that_spark_reads(spark, engine, tmp_path):
    spark.range(0, 10, 1, 1).selectExpr("id", "id % 2 AS k").write.parquet(str(tmp_path / "in"))
    rows = spark.readStream.schema("id long, k long").parquet(str(tmp_path / "in"))
    writer = rows.writeStream.partitionBy("k").trigger(availableNow=True)
    sink = tmp_path / "the sink"
    writer.start(str(sink), checkpointLocation=str(tmp_path / "state")).awaitTermination()
    parquet.write_table(pa.table({"id": [99]}), sink / "k=0" / "part-orphan.parquet")
    assert sorted(values(engine, sink)) == sorted(
        x.id for x in spark.read.parquet(str(sink)).collect()
    )
    assert values(engine, sink / "k=0") == values(engine, f"{sink}/k=0/*") == [0, 2, 4, 6, 8]
    with pytest.raises(FileError, match="has not committed"):
        values(engine, sink / "k=0" / "part-orphan.parquet", within=str(sink))
    require_followable(LocalLocation(sink))
    with pytest.raises(FileError, match=r"Follow '.*the sink'"):
        require_followable(LocalLocation(sink / "k=0"))


def test_a_sinks_log_is_read_from_its_last_compaction(engine, tmp_path):
    (log := tmp_path / "_spark_metadata").mkdir()
    for batch, listed in {"8": [0], "9.compact": [1, 2], "10": [3], ".11.tmp": [4]}.items():
        entries = (json.dumps({"path": f"file:///old/place/part-{n}.csv"}) for n in listed)
        (log / batch).write_text("\n".join(["v1", *entries]))
    for n in range(5):
        (tmp_path / f"part-{n}.csv").write_text(f"n\n{n}\n")
    assert values(engine, tmp_path) == [1, 2, 3]


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_no_part_of_a_lake_table_is_read_as_plain_files(engine, tmp_path, log):
    for name in (log, "data/k=1/part-0.csv"):
        LocalLocation(tmp_path / "table" / name).write([b"n\n1\n"])
    (tmp_path / "link").symlink_to(tmp_path / "table/data/k=1")
    for source in ("table/data/k=1", "table/data/*/*.csv", "link", "t*"):
        with pytest.raises(FileError, match=r"table' is an? .* table"):
            values(engine, tmp_path / source)
    with pytest.raises(FileError, match="pass table:NAME"):
        require_followable(LocalLocation(tmp_path / "table/data/k=1"))


def test_a_file_keeps_the_keys_of_the_folder_that_it_was_found_in(engine, tmp_path):
    (folder := tmp_path / "shop=web").mkdir()
    (folder / "a.csv").write_text("n\n1\n")
    parquet.write_table(pa.table({"n": ["1"]}), folder / "a.parquet")
    for file in folder.iterdir():
        table = read_table(engine, str(file), ReadOptions(within=str(tmp_path)))
        assert tuples(table.rows) == [("1", "web")]


@pytest.mark.parametrize("name", ["rows.csv.xz", "utf16.csv"])
def test_a_file_too_large_for_one_cell_comes_in_pieces(engine, spark, tmp_path, monkeypatch, name):
    numbers = np.random.default_rng(0).integers(10**9, size=20_000).tolist()
    text = "\n".join(map(str, ["n", *numbers]))
    content = lzma.compress(text.encode()) if name.endswith("xz") else text.encode("utf-16")
    (tmp_path / name).write_bytes(content)
    monkeypatch.setattr("sparkcm.engines.spark.sources._WHOLE_BYTES", 1_000)
    limits = {"sources.binaryFile.maxLength": "1000", "files.maxPartitionBytes": "30000"}
    for key, value in limits.items():
        spark.conf.set(f"spark.sql.{key}", value)
    try:
        assert values(engine, tmp_path / name) == numbers
    finally:
        for key in limits:
            spark.conf.unset(f"spark.sql.{key}")


@pytest.mark.parametrize("name", ["notes.csv", "notes.csv.gz"])
def test_a_file_that_one_task_must_read_is_parsed_by_many(spark, tmp_path, monkeypatch, name):
    note = "line\n" * 20 if name.endswith("csv") else "word " * 20
    content = "".join(["n,note\n", *(f'{n},"{note}"\n' for n in range(60_000))]).encode()
    (tmp_path / name).write_bytes(gzip.compress(content, 0) if name.endswith("gz") else content)
    monkeypatch.setattr("sparkcm.engines.spark.sources._WHOLE_BYTES", 1_000)
    monkeypatch.setattr("sparkcm.engines.spark.sources._BYTES_A_TASK", 2 << 20)
    monkeypatch.setattr("sparkcm.engines.spark.sources._MOST_COMPRESSION", 2)
    rows = read_table(SparkEngine(spark, 0), str(tmp_path / name)).rows
    by_task = rows.fold(
        lambda batches: [[int(n) for batch in batches for n in batch["n"].to_pylist()]],
        lambda parts: [task for part in parts for task in part if task],
    )
    assert [n for task in by_task for n in task] == list(range(60_000))
    assert len(by_task) >= 3


def test_a_cluster_that_ignores_missing_files_drops_no_row(engine, spark, tmp_path):
    for n in range(2):
        (tmp_path / f"{n}.csv").write_text(f"n\n{n}\n")
    spark.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    try:
        rows = read_table(engine, str(tmp_path)).rows
        (tmp_path / "1.csv").unlink()
        with pytest.raises(FileError, match=r"1\.csv"):
            whole(rows)
    finally:
        spark.conf.unset("spark.sql.files.ignoreMissingFiles")
