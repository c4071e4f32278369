import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from sparkcm import SparkcmError
from sparkcm.core.runtime import machine
from sparkcm.engines import choice
from sparkcm.engines.choice import choose_engine


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A file of a thousand bytes, outside any Spark session."""
    monkeypatch.setattr(choice, "is_on_spark", lambda: False)
    (tmp_path / "rows.csv").write_text("x" * 1_000)
    return str(tmp_path / "rows.csv")


def test_a_file_stays_local_while_it_fits_in_half_the_memory(small, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 8_000)
    assert choose_engine("auto", [small]).name == "local"
    assert "goes to Spark" in choose_engine("auto", [small, small]).reason
    assert choose_engine("local", [small, small]).name == "local"


@pytest.mark.parametrize("path", ["table:loans", "s3a://bucket/rows.csv"])
def test_a_table_or_a_remote_path_needs_spark_as_input_or_output(small, path):
    assert choose_engine("auto", [path]).name == "spark"
    assert choose_engine("auto", [small], [path]).name == "spark"
    with pytest.raises(SparkcmError, match="needs Spark"):
        choose_engine("local", [small], [path])


def test_spark_submit_and_an_active_session_keep_to_spark(spark, tmp_path, monkeypatch):
    assert choose_engine("auto", [str(tmp_path)]).name == "spark"
    monkeypatch.setattr(type(spark), "getActiveSession", lambda: None)
    assert choose_engine("auto", [str(tmp_path)]).name == "local"
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    assert choose_engine("auto", [str(tmp_path)]).name == "spark"


def test_parquet_is_judged_by_its_values_where_its_size_leaves_doubt(small, tmp_path, monkeypatch):
    noise, bits = tmp_path / "noise.parquet", tmp_path / "bits.parquet"
    parquet.write_table(pa.table({"p": np.random.default_rng(0).random(100_000)}), noise)
    flags = np.random.default_rng(0).integers(2, size=8_000_000)
    parquet.write_table(pa.table({"p": flags}), bits)
    monkeypatch.setattr(machine, "memory", lambda: 10_000_000)
    assert choose_engine("auto", [str(noise)]).name == "local"
    assert choose_engine("auto", [str(bits)]).name == "spark"


def test_libsvm_stays_local_at_twice_the_size_of_other_text(small, tmp_path, monkeypatch):
    (rows := tmp_path / "kddb").write_text("1 7:1 9:1\n" * 100)
    monkeypatch.setattr(machine, "memory", lambda: 4_000)
    assert choose_engine("auto", [str(rows)]).name == "local"
    assert choose_engine("auto", [small]).name == "spark"
    assert choose_engine("auto", [str(rows)] * 2).name == "spark"
