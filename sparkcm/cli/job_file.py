"""A job file: TOML whose keys are the flags of `train` or `tune`."""

import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from sparkcm.core.errors import FileError, OptionError, suggestion

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_job_file(path: str, known: Sequence[str], switches: set[str]) -> list[str]:
    """Return the file's settings as command-line arguments, so that one parser checks both."""
    from sparkcm.files.text import decode

    try:
        text, _ = decode(Path(path).read_bytes(), True, None, path)
        settings = tomllib.loads(text)
    except OSError as error:
        raise FileError(f"Cannot read the job file '{path}': {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OptionError(f"The job file '{path}' is not TOML: {error}.") from error
    flags, data = [], []
    for key, value in settings.items():
        name = "constraint" if key == "constraints" else key.replace("-", "_")
        flag = "--" + name.replace("_", "-")
        if name not in known:
            raise OptionError(
                f"The job file '{path}' has an unknown key '{key}'.{suggestion(name, known)} "
                "The keys are the command's flags, at the top level."
            )
        if name == "priors" and isinstance(value, dict):
            value = [f"{label}={share}" for label, share in value.items()]
        if name == "spend":
            pairs = list(value.items()) if isinstance(value, dict) else value
            flags += _entries(path, key, pairs, ["action", "amount"])
            continue
        if isinstance(value, dict) or (name in switches and not isinstance(value, bool)):
            wanted = "true or false" if name in switches else "a value, and not a table"
            raise OptionError(f"In the job file '{path}', {key} must be {wanted}.")
        if name in switches:
            flags += [flag] * value
        elif name == "constraint" and isinstance(value, list):
            flags += [f"{flag}={each}" for each in value]
        elif name == "cost":
            flags += _entries(path, key, value, ["true", "predicted", "amount"])
        elif name == "data":
            data = ["--", str(value)]
        else:
            flags.append(f"{flag}={_joined(value) if isinstance(value, list) else value}")
    return flags + data


def _entries(path: str, key: str, value: object, parts: list[str]) -> list[str]:
    """Return a flag of several words, once for each entry."""
    if not (
        isinstance(value, list)
        and all(isinstance(x, list | tuple) and len(x) == len(parts) for x in value)
    ):
        raise OptionError(
            f"In the job file '{path}', {key} must be a list of [{', '.join(parts)}]."
        )
    return [word for entry in value for word in (f"--{key}", *map(str, entry))]


def _joined(values: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(values)
    return line.getvalue()
