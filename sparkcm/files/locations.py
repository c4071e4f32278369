"""Files and folders: on this machine's disks, or wherever an engine reaches."""

import bz2
import glob
import gzip
import lzma
import re
import shutil
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from sparkcm.core.errors import FileError
from sparkcm.files import sheets

TABLE_PREFIX = "table:"
DISK_FULL = "The disk is full. Free some space."

APPEND_JOURNAL = "_SPARKCM_APPENDING"  # lists the parts that are on their way into its folder
REQUESTS_AT_ONCE = 16  # on an object store, each is a round trip

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}


_LARGEST_UNPACKED = 32 << 20
_WAITS = 0.01, 0.05, 0.2, 0.5


class Location(ABC):
    """A file or folder that may not exist yet."""

    @property
    @abstractmethod
    def uri(self) -> str:
        """The path with its scheme, and with no character escaped."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @property
    @abstractmethod
    def parent(self) -> "Location":
        """A root is its own."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def children(self) -> list["Location"]:
        """List the children in the order of their names."""

    @abstractmethod
    def matches(self) -> list["Location"]:
        """Return this place if it exists, and else all that it matches as a glob."""

    @abstractmethod
    def namesakes(self) -> list["Location"]:
        """Return all in the same folder whose names begin with this one's."""

    @abstractmethod
    def open(self, start: int = 0) -> IO[bytes]: ...

    @abstractmethod
    def write(self, pieces: Iterable["bytes | Location"]) -> None:
        """Create the file, and any folders above it, from bytes and other files."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def rename(self, target: "Location") -> None: ...

    @abstractmethod
    def delete(self) -> None:
        """Delete it with all that is in it. It need not exist."""

    def resolved(self) -> "Location":
        """Return the same place without symbolic links, so that two names for it compare equal."""
        return self

    def sibling(self, name: str) -> "Location":
        return self.parent / name

    def hidden(self, suffix: str) -> "Location":
        """Return a sibling that is named after this place, and that readers skip."""
        digest = sha256(self.name.encode(errors="replace")).hexdigest()[:10]
        stem = self.name if len(self.name) <= 50 else self.name[:40] + digest
        return self.sibling(f".{stem}.{suffix}")

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def pattern(self) -> str:
        return as_pattern(self.uri)

    def holds(self, other: "Location") -> bool:
        return f"{other.uri}/".startswith(self.uri.rstrip("/") + "/")

    def read(self) -> bytes:
        with reporting(self, "read"), self.open() as stream:
            return stream.read()

    def head(self, size: int) -> bytes:
        """Return the first bytes, decompressed."""
        with reporting(self, "read"), self.open() as stream:
            return decompressed(stream, str(self)).read(size)

    def tail(self, size: int) -> bytes:
        """Return the last bytes, decompressed.

        A large compressed file has none that are quick to get.
        """
        is_packed = sheets.is_workbook(self.name) or compression_of(self.name)
        if is_packed and self.size() > _LARGEST_UNPACKED:
            return b""
        start, last = 0 if is_packed else max(self.size() - size, 0), b""
        with reporting(self, "read"), self.open(start) as stream:
            for piece in iter(partial(decompressed(stream, str(self)).read, 1 << 20), b""):
                last = (last + piece)[-size:]
        return last

    def files_below(self) -> dict[str, "Location"]:
        """List the files by their names relative to this folder, without those that Spark hides."""
        return {file.uri[len(self.uri) + 1 :]: file for file in _visible_files(self.children())}


@dataclass(frozen=True)
class LocalLocation(Location):
    path: Path

    @staticmethod
    def of(name: str) -> "LocalLocation":
        path = re.sub("^file:(/+(?=[A-Za-z]:/)|/*(?=/))", "", name)
        if path != name and not Path(path).exists() and Path(unquote(path)).exists():
            path = unquote(path)
        parts = Path(path).absolute().parts
        # Hadoop drops the name before a "..", which leads elsewhere if that name is a link.
        climbs = max((at + 1 for at, part in enumerate(parts) if part == ".."), default=1)
        return LocalLocation(Path(*parts[:climbs]).resolve().joinpath(*parts[climbs:]))

    @property
    def uri(self) -> str:
        return f"file:{'/' if self.path.drive else ''}{self.path.as_posix()}"

    def __str__(self) -> str:
        return self.path.as_posix()

    def __truediv__(self, name: str) -> "LocalLocation":
        return LocalLocation(self.path / name)

    @property
    def parent(self) -> "LocalLocation":
        return LocalLocation(self.path.parent)

    def resolved(self) -> "LocalLocation":
        return LocalLocation(self.path.resolve())

    def exists(self) -> bool:
        with reporting(self, "open"):
            return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def size(self) -> int:
        with reporting(self, "open"):
            return self.path.stat().st_size

    def children(self) -> list[Location]:
        with reporting(self, "list"):
            return by_name(map(LocalLocation, self.path.iterdir()))

    def matches(self) -> list[Location]:
        if self.exists():
            return [self]
        found = {name for each in _expanded(str(self.path)) for name in glob.glob(each)}  # noqa: PTH207
        return by_name(LocalLocation(Path(name)) for name in found)

    def namesakes(self) -> list[Location]:
        with reporting(self.parent, "list"):
            return by_name(map(LocalLocation, self.path.parent.glob(f"{glob.escape(self.name)}*")))

    def open(self, start: int = 0) -> IO[bytes]:
        stream = self.path.open("rb")
        stream.seek(start)
        return stream

    def write(self, pieces: Iterable["bytes | Location"]) -> None:
        with reporting(self, "write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb") as stream:
                for piece in pieces:
                    if isinstance(piece, Location):
                        with piece.open() as source:
                            shutil.copyfileobj(source, stream)
                    else:
                        stream.write(piece)

    def make_folder(self) -> None:
        with reporting(self, "create"):
            self.path.mkdir(parents=True, exist_ok=True)

    def rename(self, target: Location) -> None:
        """Rename it in one step, even if the target is a file that exists."""
        with reporting(target, "write"):
            _patiently(partial(self.path.replace, str(target)))

    def delete(self) -> None:
        with reporting(self, "delete"):
            if self.path.is_dir():
                _patiently(partial(shutil.rmtree, self.path))
            else:
                _patiently(partial(self.path.unlink, missing_ok=True))


def _patiently(change: Callable[[], object]) -> None:
    """Wait for a reader to finish. Windows cannot move or delete a file that is open."""
    for seconds in _WAITS:
        with suppress(PermissionError):
            change()
            return
        time.sleep(seconds)
    change()


def is_local(name: str) -> bool:
    return name.startswith("file:") or not re.match(rf"{TABLE_PREFIX}|[A-Za-z][\w+.-]+:/", name)


def as_pattern(path: str) -> str:
    """Return the path for Spark's readers, which take every path for a glob."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def by_name(places: Iterable[Location]) -> list[Location]:
    """Return a key by which part-9 sorts before part-10."""
    return sorted(places, key=lambda each: re.sub("[0-9]+", lambda n: n[0].zfill(20), each.uri))


def compression_of(name: str) -> str | None:
    suffix = name.rpartition(".")[2].lower()
    return suffix if suffix in _DECOMPRESSORS or sheets.is_workbook(name) else None


def decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    if sheets.is_workbook(name):
        return sheets.as_csv(stream, name)
    compression = compression_of(name)
    return _DECOMPRESSORS[compression](stream) if compression else stream


@contextmanager
def reporting(place: object, verb: str) -> Iterator[None]:
    """Name the file in what the operating system or a decompressor raises."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        number = getattr(error, "errno", None)
        if number in (ENOSPC, EDQUOT):
            raise FileError(f"Cannot {verb} '{place}'. {DISK_FULL}") from error
        if number is None and verb == "read":
            raise damaged(place) from error
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"Cannot {verb} '{place}': {cause}.") from error


def damaged(place: object) -> FileError:
    return FileError(f"'{place}' is cut short or damaged. Fetch or export it again.")


def data_files(source: Location) -> list[Location]:
    """Return the files that a path or glob stands for, by name, without those that Spark hides."""
    if not (matches := source.matches()):
        raise FileError(f"There is no file or folder '{source}'. Check the path.")
    if matches[0].uri == source.uri and source.is_folder():
        matches = contents(source)
    if not (files := list(_visible_files(matches))):
        raise FileError(
            f"'{source}' has no data files. Names that begin with '_' or '.' are skipped; "
            "rename such a file."
        )
    return files


def partition_keys(root: Location, file: Location) -> dict[str, str | None]:
    """Return the columns that a folder keeps in its paths, such as year=2024."""
    below = file.uri[len(root.uri) :] if root.holds(file) else ""
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in re.findall(r"/([^/=]+)=([^/]*)(?=/)", below)
    }


def contents(folder: Location) -> list[Location]:
    """List a folder whose files are all to be read as data."""
    children = folder.children()
    if any(child.name == APPEND_JOURNAL for child in children):
        raise FileError(
            f"An append to '{folder}' is under way or was cut off, so it has only some of the new "
            "rows. Wait, or run that command again, which first takes them out."
        )
    return children


def _visible_files(places: list[Location]) -> Iterator[Location]:
    for place in places:
        if place.name.startswith(("_", ".")) and "=" not in place.name:
            continue
        if place.is_folder():
            yield from _visible_files(contents(place))
        else:
            yield place


def _expanded(pattern: str) -> Iterator[str]:
    """Expand {a,b} and [^a], which Hadoop's globs have and Python's lack."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        for each in choice[1].split(","):
            yield from _expanded(pattern[: choice.start()] + each + pattern[choice.end() :])
    else:
        yield pattern.replace("[^", "[!")
