"""Paths on any file system that Spark reaches, through Hadoop's FileSystem."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkcm.core.errors import FileError

TABLE_PREFIX = "table:"
APPENDING = "_SPARKCM_APPENDING"  # in a folder, while files are being added to it

# One scan takes its files by size, and a scan for each is slow to plan: so the order of the files
# is kept while they are few. The order within a file always is.
MAX_ORDERED_FILES = 32


@dataclass(frozen=True)
class Location:
    """A file or folder that may not exist yet."""

    spark: SparkSession
    system: Any
    path: Any
    uri: str

    @classmethod
    def of(cls, spark: SparkSession, name: str) -> "Location":
        with _naming(name, "open"):
            path = _java(spark).org.apache.hadoop.fs.Path(name)
            system = path.getFileSystem(_configuration(spark))
            path = system.makeQualified(path)
        if path.toString().startswith("file:"):
            system = system.getRawFileSystem()  # the wrapper leaves a .crc beside each file
        return cls(spark, system, path, path.toString())

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    def __truediv__(self, name: str) -> "Location":
        return self._at(_java(self.spark).org.apache.hadoop.fs.Path(f"{self.uri}/{name}"))

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("file:")

    @property
    def pattern(self) -> str:
        return as_pattern(self.uri)

    def sibling(self, name: str) -> "Location":
        return self._at(self.path.getParent()) / name

    def resolved(self) -> "Location":
        """The same place without symbolic links, so that two names for it compare equal."""
        if not self.is_local:
            return self
        return Location.of(self.spark, f"file:{Path(str(self)).resolve()}")

    def holds(self, other: "Location") -> bool:
        return f"{other.uri}/".startswith(self.uri.rstrip("/") + "/")

    def exists(self) -> bool:
        with _naming(self, "open"):
            return self.system.exists(self.path)

    def is_folder(self) -> bool:
        return self.system.isDirectory(self.path)

    def size(self) -> int:
        return self.system.getFileStatus(self.path).getLen()

    def children(self) -> list["Location"]:
        with _naming(self, "list"):
            return self._sorted(self.system.listStatus(self.path))

    def matches(self) -> list["Location"]:
        """This place if it exists, else all that it matches as a glob."""
        if self.exists():
            return [self]
        with _naming(self, "list"):
            return self._sorted(self.system.globStatus(self.path) or [])

    def head(self, size: int) -> bytes:
        """The first bytes, decompressed as Spark's readers would."""
        codecs = _java(self.spark).org.apache.spark.sql.execution.datasources.CodecStreams
        with (
            _naming(self, "read"),
            closing(codecs.createInputStream(_configuration(self.spark), self.path)) as stream,
        ):
            return bytes(stream.readNBytes(size))

    def read(self) -> bytes:
        if self.is_local and (path := Path(str(self))).is_file():
            return path.read_bytes()  # many times as fast as through the JVM
        return self.head(2**31 - 9)

    def last_byte(self) -> bytes:
        with _naming(self, "read"), closing(self.system.open(self.path)) as stream:
            stream.seek(self.size() - 1)
            return bytes([stream.read()])

    def write(self, *pieces: "bytes | Location") -> None:
        """Create the file from bytes and other files, which never pass through Python."""
        with _naming(self, "write"), closing(self.system.create(self.path, True)) as stream:
            for piece in pieces:
                if isinstance(piece, bytes):
                    stream.write(piece)
                else:
                    with closing(piece.system.open(piece.path)) as source:
                        source.transferTo(stream)

    def make_folder(self) -> None:
        with _naming(self, "create"):
            if not self.system.mkdirs(self.path):
                raise FileError(f"Cannot create '{self}'. Check that its folder is writable.")

    def move(self, target: "Location") -> None:
        with _naming(target, "write"):
            if not self.system.rename(self.path, target.path):
                raise FileError(f"Cannot rename '{self}' to '{target}'. Check the permissions.")

    def delete(self) -> None:
        with _naming(self, "delete"):
            self.system.delete(self.path, True)

    def _at(self, path: Any) -> "Location":
        return Location(self.spark, self.system, path, path.toString())

    def _sorted(self, statuses: Any) -> list["Location"]:
        return sorted((self._at(status.getPath()) for status in statuses), key=_natural_order)


def as_pattern(path: str) -> str:
    """The path for Spark's readers, which take every path for a glob."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def data_files(source: Location) -> list[Location]:
    """The files that a path or glob stands for, by name, without those that Spark hides."""
    if not (matches := source.matches()):
        raise FileError(f"There is no file or folder '{source}'. Check the path.")
    if matches[0].uri == source.uri and source.is_folder():
        matches = _contents(source)
    if not (files := list(_visible_files(matches))):
        raise FileError(
            f"'{source}' has no data files. Spark skips names that begin with '_' or '.'; "
            "rename such a file."
        )
    return files


def write_text(spark: SparkSession, path: str, text: str) -> None:
    """Create or replace a small UTF-8 file."""
    Location.of(spark, path).write(text.encode())


def _visible_files(places: list[Location]) -> Iterator[Location]:
    for place in places:
        if place.name.startswith(("_", ".")) and "=" not in place.name:
            continue
        if place.is_folder():
            yield from _visible_files(_contents(place))
        else:
            yield place


def _contents(folder: Location) -> list[Location]:
    children = folder.children()
    if any(child.name in ("_delta_log", ".hoodie") for child in children):
        raise FileError(
            f"'{folder}' is a Delta or Hudi table, whose files include deleted rows. "
            "Register it in the catalogue and pass table:NAME."
        )
    if any(child.name == APPENDING for child in children):
        raise FileError(
            f"An append to '{folder}' was cut off, or is under way, so it has only some of the new "
            "rows. Run that command again; it takes them out first."
        )
    return children


def _natural_order(place: Location) -> str:
    """Sorts part-9 before part-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), place.uri)


@contextmanager
def _naming(place: object, verb: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception.getMessage() or error.java_exception.toString()
        if "Relative path in absolute URI" in cause:
            cause = "Spark cannot take a colon in a file's name. Rename it"
        elif verb == "read" and re.search("end of|header|corrupt|CRC|invalid|format", cause, re.I):
            cause += ". The archive is cut short or damaged; fetch it again"
        raise FileError(f"Cannot {verb} '{place}': {cause}.") from error
    except PySparkException as error:
        raise FileError(f"Cannot {verb} '{place}': {error}.") from error


def _java(spark: SparkSession) -> Any:
    return spark._jvm


def _configuration(spark: SparkSession) -> Any:
    return spark._jsparkSession.sessionState().newHadoopConf()
