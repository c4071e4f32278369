"""A model's folder as files: their checksums, and replacing them all in one step.

`input.json` is the switch. It has the format's version, and may name a `current` subfolder that
holds the model in the folder's place. Replacing that one file is the step.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from uuid import uuid4

from sparkcm.core.errors import FileError
from sparkcm.core.runtime.versioning import check_version, missing_model, parse_json, reading
from sparkcm.files.locations import Location
from sparkcm.files.locking import exclusive
from sparkcm.files.staging import is_taken, protect, replace_file, swap, workspace_for

VERSION = 5
INPUT, RULE, REPORT, PAGE = "input.json", "rule.json", "report.json", "report.html"
MANIFEST, STAGE, KEYS = "manifest.json", "spark", "training_keys.parquet"

_ATTEMPTS = 5

ReadFiles = Callable[[str, str], dict[str, bytes]]
"""Given a folder and a name in it: that file, or all files below it, by their names from there."""

_LONGEST_INDENTED = 1_000_000


@dataclass(frozen=True)
class ModelFiles:
    """All that a model needs, checked against its manifest if its version has one."""

    folder: str
    contents: dict[str, bytes]
    is_rule_edited: bool = False

    def what(self, name: str) -> str:
        return f"'{self.folder}/{name}'"

    def json(self, name: str) -> Any:
        return parse_json(self.contents[name], self.what(name))

    def below(self, name: str) -> dict[str, bytes]:
        files = {key: file for key, file in self.contents.items() if key.startswith(f"{name}/")}
        if not files:
            raise missing_model(self.folder, name)
        return files


def read_model(read: ReadFiles, folder: str) -> ModelFiles:
    """Read a model's files. If a writer replaces them meanwhile, the reading starts again."""

    def state() -> dict[str, bytes]:
        return read(folder, INPUT) | read(folder, MANIFEST)

    for _ in range(_ATTEMPTS - 1):
        before = state()
        try:
            return _read_once(read, folder, before)
        except FileError:
            if state() == before:
                raise
    return _read_once(read, folder, state())


def read_local(place: Location, name: str) -> dict[str, bytes]:
    if (path := place / name).is_folder():
        return {f"{name}/{below}": file.read() for below, file in path.files_below().items()}
    return {name: path.read()} if path.exists() else {}


def write_manifest(folder: Location) -> None:
    """Write the checksums, last of all. The page is left out, since no program reads it."""
    files = {name: file for name, file in folder.files_below().items() if name != PAGE}
    checksums = {name: _checksum(name, file.read()) for name, file in files.items()}
    (folder / MANIFEST).write([as_json({"version": VERSION, "sha256": checksums})])


def as_json(data: Any) -> bytes:
    """Write JSON that is indented for people, unless it is so long that indenting would be slow."""
    text = json.dumps(data, ensure_ascii=False)
    if len(text) <= _LONGEST_INDENTED:
        text = json.dumps(data, indent=2, ensure_ascii=False)
    return (text + "\n").encode()


def check_target(target: Location, overwrite: bool, inputs: Iterable[Location] = ()) -> None:
    """Refuse a model folder that is in the way."""
    if is_taken(target := target.resolved()):
        protect(target, inputs, folder_of={RULE, REPORT})
        if (target / "checkpoint").exists():
            raise FileError(f"'{target}' holds a stream's state. Choose another --out.")
        if not overwrite:
            raise FileError(f"'{target}' already exists. Pass --overwrite, or another --out.")


@contextmanager
def staged_model(target: Location, overwrite: bool) -> Iterator[Location]:
    """Return an empty folder to fill, which takes the place of `target` if the block succeeds."""
    check_target(target := target.resolved(), overwrite)
    with workspace_for(target) as workspace:
        (staged := workspace / "new").make_folder()
        yield staged
        with exclusive(target):
            _put_in_place(staged, target, overwrite)


def _put_in_place(staged: Location, target: Location, overwrite: bool) -> None:
    workspace = staged.parent
    check_target(target, overwrite)
    if not is_taken(target):
        swap(staged, target)
        return
    for name, file in staged.files_below().items():  # first, since the disk may be full
        (workspace / "copy" / name).write([file])
    interim = target / f"next-{uuid4().hex[:8]}"
    (workspace / "copy").rename(interim)
    point_at(target, interim)
    names = [each.name for each in staged.children() if each.name != INPUT]
    for name in [*names, INPUT]:
        swap(staged / name, target / name)
    for stale in target.children():
        if stale.name not in (*names, INPUT):
            stale.delete()


def point_at(folder: Location, current: Location) -> None:
    pointer = json.loads((current / INPUT).read()) | {"current": current.name}
    replace_file(folder / INPUT, as_json(pointer))


def _read_once(read: ReadFiles, folder: str, known: dict[str, bytes]) -> ModelFiles:
    if INPUT not in known:
        raise missing_model(folder, INPUT)
    files = ModelFiles(folder, dict(known))
    with reading(what := files.what(INPUT)):
        saved = files.json(INPUT)
        check_version(saved["version"], VERSION, what)
        if "current" in saved:
            if not saved["current"].replace("-", "").isalnum():
                raise ValueError(f"it points to {saved['current']!r}")
            return read_model(read, f"{folder}/{saved['current']}")
    contents = known | read(folder, RULE) | read(folder, REPORT) | read(folder, STAGE)
    checksums: dict[str, str] = {}
    if MANIFEST in known:
        with reading(files.what(MANIFEST)):
            checksums = dict(files.json(MANIFEST)["sha256"])
    if KEYS in checksums:
        contents |= read(folder, KEYS)
    required = [RULE, REPORT] if saved["version"] == 1 else [RULE, REPORT, MANIFEST]
    for name in [*required, *(name for name in checksums if name.startswith(STAGE))]:
        if name not in contents:
            raise missing_model(folder, name)
    changed = [
        name
        for name, content in contents.items()
        if MANIFEST in known
        and name != MANIFEST
        and checksums.get(name) != _checksum(name, content)
    ]
    if damaged := [name for name in changed if name != RULE]:  # the rule may be edited
        raise FileError(
            f"{files.what(damaged[0])} is damaged: it does not match its checksum in {MANIFEST}. "
            "Restore the folder, or save it again."
        )
    return ModelFiles(folder, contents, RULE in changed)


def _checksum(name: str, content: bytes) -> str:
    """Hash text, without what Git or an editor on Windows may change."""
    if name.endswith(".json") or "/metadata/" in name:
        content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip()
    return sha256(content).hexdigest()
