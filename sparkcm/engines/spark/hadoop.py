"""Paths on any file system that Spark reaches, through Hadoop's FileSystem."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader
from typing import IO, Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from sparkcm.core.errors import FileError, SetupError
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.failures import explained
from sparkcm.files.locations import LocalLocation, Location, as_pattern, by_name, is_local
from sparkcm.files.model_folder import INPUT
from sparkcm.files.staging import name_while_aside
from sparkcm.files.text import JoinedStream

_BYTES_A_CALL = 1 << 20


def location_of(spark: SparkSession, name: str) -> Location:
    """Locate a path.

    A bare path is on the cluster's default file system, which may be this machine's.
    """
    if compat.classic_context(spark) is None:
        if is_local(name):
            return LocalLocation.of(name)
        raise SetupError(f"Reaching '{name}' needs a classic Spark session. Use spark-submit.")
    with _naming(name, "open"):
        path = compat.jvm(spark).org.apache.hadoop.fs.Path(name)
        system = path.getFileSystem(compat.hadoop_configuration(spark))
        path = system.makeQualified(path)
    if path.toString().startswith("file:"):
        return LocalLocation.of(name)
    return HadoopLocation(spark, system, path, path.toString())


def read_through_spark(spark: SparkSession, folder: str, name: str) -> dict[str, bytes]:
    """Read files as `files.model_folder.ReadFiles` asks. It works over Connect too."""
    if name == INPUT:  # a writer may be between its two renames, or have been killed there
        for each in (INPUT, name_while_aside(INPUT), INPUT):
            with suppress(FileError):  # it moved on between the listing and the reading
                if found := _read_below(spark, folder, each):
                    return {INPUT: found[each]}
    return _read_below(spark, folder, name)


def _read_below(spark: SparkSession, folder: str, name: str) -> dict[str, bytes]:
    try:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", "true")
        with explained(f"{folder}/{name}"):
            files = reader.load(as_pattern(f"{folder}/{name}")).select("path", "content").collect()
    except AnalysisException:
        return {}
    below = (f"{path}/".rpartition(f"/{name}/")[2] for path, _ in files)
    return {f"{name}/{x}"[:-1]: bytes(file.content) for x, file in zip(below, files, strict=True)}


@dataclass(frozen=True)
class HadoopLocation(Location):
    spark: SparkSession
    system: Any
    path: Any
    text: str
    status: Any = field(default=None, compare=False)  # from a listing, which spares asking again

    @property
    def uri(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "HadoopLocation":
        return self._at(self._path(f"{self.uri}/{name}"))

    @property
    def parent(self) -> "HadoopLocation":
        return self if self.path.isRoot() else self._at(self.path.getParent())

    def exists(self) -> bool:
        with _naming(self, "open"):
            return self.system.exists(self.path)

    def is_folder(self) -> bool:
        return self.status.isDirectory() if self.status else self.system.isDirectory(self.path)

    def size(self) -> int:
        return (self.status or self.system.getFileStatus(self.path)).getLen()

    def children(self) -> list[Location]:
        with _naming(self, "list"):
            return self._listed(self.system.listStatus(self.path))

    def matches(self) -> list[Location]:
        if self.exists():
            return [self]
        with _naming(self, "list"):
            return self._listed(self.system.globStatus(self.path) or [])

    def namesakes(self) -> list[Location]:
        with _naming(self.parent, "list"):
            return self._listed(self.system.globStatus(self._path(f"{self.pattern}*")) or [])

    def open(self, start: int = 0) -> IO[bytes]:
        def pieces() -> Iterator[bytes]:
            with _naming(self, "read"), closing(self.system.open(self.path)) as stream:
                stream.seek(start)
                while piece := stream.readNBytes(_BYTES_A_CALL):
                    yield bytes(piece)

        return BufferedReader(JoinedStream(pieces()))

    def write(self, pieces: Iterable[bytes | Location]) -> None:
        """Write the pieces. Files of its own kind never pass through Python."""
        with _naming(self, "write"), closing(self.system.create(self.path, True)) as stream:
            for piece in pieces:
                if isinstance(piece, HadoopLocation):
                    with closing(piece.system.open(piece.path)) as source:
                        source.transferTo(stream)
                else:
                    stream.write(piece.read() if isinstance(piece, Location) else piece)

    def make_folder(self) -> None:
        with _naming(self, "create"):
            if not self.system.mkdirs(self.path):
                raise FileError(f"Cannot create '{self}'. Check that its folder is writable.")

    def rename(self, target: Location) -> None:
        assert isinstance(target, HadoopLocation)
        with _naming(target, "write"):
            if not self.system.rename(self.path, target.path):
                raise FileError(f"Cannot rename '{self}' to '{target}'. Check the permissions.")

    def delete(self) -> None:
        with _naming(self, "delete"):
            self.system.delete(self.path, True)

    def _path(self, uri: str) -> Any:
        return compat.jvm(self.spark).org.apache.hadoop.fs.Path(uri)

    def _at(self, path: Any, status: Any = None) -> "HadoopLocation":
        return HadoopLocation(self.spark, self.system, path, path.toString(), status)

    def _listed(self, statuses: Any) -> list[Location]:
        return by_name(self._at(status.getPath(), status) for status in statuses)


@contextmanager
def _naming(place: object, verb: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception.getMessage() or error.java_exception.toString()
        raise FileError(f"Cannot {verb} '{place}': {cause}.") from error
    except PySparkException as error:
        raise FileError(f"Cannot {verb} '{place}': {error}.") from error
