"""Write beside the target and then rename, so that a failure at any moment loses nothing.

A local file is replaced in one step. Anything else takes two renames, and on an object store each
of those copies file after file. A journal beside the target then says how far they have come, so
that a reader refuses what is half moved, and the next writer puts the old content back.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from uuid import uuid4

from sparkcm.core.errors import FileError
from sparkcm.files.locations import APPEND_JOURNAL, LocalLocation, Location
from sparkcm.files.locking import exclusive

_JOURNAL = "replacing"
_OLD, _BEGUN, _OLD_IS_ASIDE = "old", "begun", "old-is-aside"  # in the journal


@contextmanager
def workspace_for(target: Location) -> Iterator[Location]:
    """Return a hidden folder beside the target, since a rename is quick only within one file
    system.
    """
    workspace = target.hidden(f"partial-{uuid4().hex[:8]}")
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
    """Put `staged` in the place of `target`."""
    _recover(target)
    if isinstance(target, LocalLocation) and not target.is_folder():
        staged.rename(target)
        return
    with exclusive(target):
        _undo(target)
        journal = target.hidden(_JOURNAL)
        try:
            (journal / _BEGUN).write([])
            if target.exists():
                target.rename(journal / _OLD)
            (journal / _OLD_IS_ASIDE).write([])
            staged.rename(target)
            (journal / _BEGUN).delete()  # from here on, the new content stands
        except BaseException:
            with suppress(Exception):  # or else the next writer will
                _undo(target)
            raise
        journal.delete()


def add_parts(parts: Mapping[str, Location], folder: Location) -> None:
    """Move files into a folder under these names: all of them, or in the end none."""
    with exclusive(folder):
        journal = folder / APPEND_JOURNAL
        try:
            if len(parts) > 1:
                journal.write(["\n".join(parts).encode()])
            for name, part in parts.items():
                part.rename(folder / name)
            journal.delete()
        except BaseException:
            with suppress(Exception):  # or else the next writer will
                _take_parts_out(folder)
            raise


def is_taken(target: Location) -> bool:
    """Tell a writer whether the target exists, after undoing any write that was cut off."""
    _recover(target)
    return target.exists() and (not target.is_folder() or bool(target.children()))


def require_settled(source: Location) -> None:
    if _is_in_flux(source):
        raise FileError(
            f"'{source}' is being written, or its writer was killed, so it may lack some rows. "
            "Wait, or run that command again. Nothing is lost: what has left it is in "
            f"'{source.hidden(_JOURNAL) / _OLD}'."
        )


def name_while_aside(name: str) -> str:
    """Return where a file with a short name is, from its folder, between the two renames."""
    return f".{name}.{_JOURNAL}/{_OLD}"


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
        is_ours = target.is_folder() and all(
            (target / name).exists() or _is_in_flux(target / name) for name in folder_of
        )
    if not is_ours:
        raise FileError(
            f"'{target}' already exists, and sparkcm did not write it. "
            "Choose another --out, or remove it yourself."
        )


def _is_in_flux(place: Location) -> bool:
    with suppress(FileError):  # the folder above may be closed to this user
        return (place.hidden(_JOURNAL) / _BEGUN).exists()
    return False


def _recover(target: Location) -> None:
    if target.hidden(_JOURNAL).exists():
        with exclusive(target):  # its writer may be alive
            _undo(target)
    if target.is_folder() and (target / APPEND_JOURNAL).exists():
        with exclusive(target):
            _take_parts_out(target)


def _take_parts_out(folder: Location) -> None:
    if (journal := folder / APPEND_JOURNAL).exists():
        names = set(journal.read().decode().splitlines())
        for part in folder.children():
            if part.name in names:
                part.delete()
        journal.delete()


def _undo(target: Location) -> None:
    """Undo a replacement. This may itself be cut off at any point, and run again."""
    journal = target.hidden(_JOURNAL)
    if (journal / _BEGUN).exists():
        if (journal / _OLD_IS_ASIDE).exists():
            target.delete()
            (journal / _OLD_IS_ASIDE).delete()
        if (journal / _OLD).exists():
            _move_back(journal / _OLD, target)
        (journal / _BEGUN).delete()
    journal.delete()


def _move_back(old: Location, target: Location) -> None:
    if not target.exists():
        old.rename(target)
    elif old.is_folder():
        for child in old.children():
            _move_back(child, target / child.name)
