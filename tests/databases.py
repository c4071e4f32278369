"""Real databases that run the exported SQL."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pytest

DIALECTS = [
    *(
        (each, dialect)
        for each in ("sqlite", "duckdb", "postgresql")
        for dialect in ("standard", each)
    ),
    ("spark", "spark"),
]
_TYPES = {"float64": "DOUBLE PRECISION", "float32": "REAL", "int64": "BIGINT", "bool": "BOOLEAN"}


def server():
    """Start PostgreSQL on a socket in a folder of its own, and yield a connection."""
    psycopg = pytest.importorskip("psycopg")
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("needs PostgreSQL")
    programs, user = Path(found[0]).parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        if user:  # it does not start as root
            shutil.chown(folder, user)
        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h '' -k {folder}", "start")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def select(fixture, database, table, sql):
    """Return the expression's value in each row. `fixture` gets a fixture by its name."""
    if database == "sqlite":
        table.to_sql("rows", connection := sqlite3.connect(":memory:"))
        found = connection.execute(f"SELECT {sql} FROM rows").fetchall()
    elif database == "duckdb":
        found = duckdb.from_df(table).select(sql).fetchall()
    elif database == "spark":
        cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        frame = fixture("spark").createDataFrame(cells, list(table.columns))
        found = frame.coalesce(1).selectExpr(sql).collect()
    else:
        found = _in_postgresql(
            fixture("postgresql"), table.dtypes, table.to_numpy(object).tolist(), sql
        )
    return [row[0] for row in found]


def _in_postgresql(connection, types, cells, sql):
    names = ('"' + name.replace('"', '""') + '"' for name in types.index)
    columns = (f"{x} {_TYPES.get(str(kind), 'TEXT')}" for x, kind in zip(names, types, strict=True))
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE t ({', '.join(columns)})")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in cells:
                copy.write_row(row)
        return cursor.execute(f"SELECT {sql} FROM t").fetchall()
