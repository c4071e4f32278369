"""Folders in which a log says which files count: a streaming sink's, and those of lake tables."""

import json
from contextlib import suppress
from functools import cache
from urllib.parse import unquote

from sparkcm.core.errors import FileError
from sparkcm.files.locations import Location, damaged

_SINK_LOG = "_spark_metadata"
_LAKE_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}


def committed(files: list[Location]) -> list[Location]:
    """Leave out files that a streaming query has not committed. A lake table's are refused."""
    sinks: dict[str, Location | None] = {}

    def sink_at_or_above(folder: Location) -> Location | None:
        if folder.uri not in sinks:
            _refuse_lake_table(folder)
            above = None if folder.parent.uri == folder.uri else sink_at_or_above(folder.parent)
            sinks[folder.uri] = folder if _is_there(folder / _SINK_LOG) else above
        return sinks[folder.uri]

    folders = {file.uri.rpartition("/")[0]: file for file in files}
    found = {uri: sink_at_or_above(file.parent.resolved()) for uri, file in folders.items()}
    listed = cache(_listed_by)
    return [
        file
        for file in files
        if (sink := found[file.uri.rpartition("/")[0]]) is None or file.name in listed(sink)
    ]


def require_followable(folder: Location) -> None:
    """Refuse a folder inside a sink. Spark honours a sink's log only from its own folder."""
    _refuse_lake_table(folder)
    for above in _ancestors(folder):
        _refuse_lake_table(above)
        if _is_there(above / _SINK_LOG):
            raise FileError(
                f"'{folder}' is part of the output of a streaming query, and may hold files that "
                f"were never committed. Follow '{above}' instead."
            )


def _ancestors(place: Location) -> list[Location]:
    return [] if place.parent.uri == place.uri else [place.parent, *_ancestors(place.parent)]


def _refuse_lake_table(folder: Location) -> None:
    kind = next((kind for name, kind in _LAKE_LOGS.items() if _is_there(folder / name)), None)
    if folder.name == "data" and _is_there(log := folder.sibling("metadata")) and log.is_folder():
        is_iceberg = any(".metadata.json" in each.name for each in log.children())
        kind, folder = ("an Iceberg", folder.parent) if is_iceberg else (kind, folder)
    if kind:
        raise FileError(
            f"'{folder}' is {kind} table, whose files include deleted rows. "
            "Register it in the catalogue and pass table:NAME."
        )


def _is_there(place: Location) -> bool:
    """Tell whether it exists. A folder above the data may be closed to this user."""
    with suppress(FileError):
        return place.exists()
    return False


def _listed_by(sink: Location) -> set[str]:
    """Return the files' names, which are unique, and stay the same if the folder is moved."""
    batches = [x for x in (sink / _SINK_LOG).children() if x.name.partition(".")[0].isdecimal()]
    # Every so often Spark writes a `.compact` batch, which repeats all that came before it.
    start = max((at for at, x in enumerate(batches) if x.name.endswith(".compact")), default=0)
    names = set()
    for batch in batches[start:]:
        try:
            _, *entries = batch.read().splitlines()
            names |= {unquote(json.loads(each)["path"]).rpartition("/")[2] for each in entries}
        except (ValueError, KeyError, TypeError):
            raise damaged(batch) from None
    return names
