"""Write beside the target and then rename, so that a failure at any moment loses nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from sparkcm.core.errors import FileError
from sparkcm.files.locations import LocalLocation, Location


@contextmanager
def workspace_for(target: Location) -> Iterator[Location]:
    """A hidden folder beside the target, since a rename is quick only within one file system."""
    workspace = target.sibling(f".{target.name[:100]}.partial-{uuid4().hex[:8]}")
    workspace.make_folder()
    try:
        yield workspace
    finally:
        with suppress(Exception):  # after Ctrl-C a JVM may be gone; keep the first error
            workspace.delete()


def replace_file(target: Location, content: bytes | Location) -> None:
    with workspace_for(target) as workspace:
        (workspace / "new").write([content])
        swap(workspace / "new", target)


def swap(staged: Location, target: Location) -> None:
    """Put `staged` in the place of `target`. Only a local file is replaced in one step."""
    if not target.exists() or (isinstance(target, LocalLocation) and not target.is_folder()):
        staged.rename(target)
        return
    old = target.sibling(f"{target.name}.old-{uuid4().hex[:8]}")
    target.rename(old)
    try:
        staged.rename(target)
    except BaseException:
        old.rename(target)
        raise
    old.delete()


def is_taken(target: Location) -> bool:
    return target.exists() and (not target.is_folder() or bool(target.children()))


def protect(target: Location, inputs: Iterable[Location], folder_of: set[str] | None) -> None:
    """Refuse to replace an input, or anything but a file or a folder with our own files in it."""
    for source in inputs:
        for match in source.matches():
            if target.holds(real := match.resolved()) or real.holds(target):
                raise FileError(
                    f"Writing '{target}' would change the input '{source}'. Choose another --out."
                )
    if folder_of is None:
        is_ours = not target.is_folder()
    else:
        is_ours = target.is_folder() and folder_of <= {each.name for each in target.children()}
    if not is_ours:
        raise FileError(
            f"'{target}' already exists, and sparkcm did not write it. "
            "Choose another --out, or remove it yourself."
        )
