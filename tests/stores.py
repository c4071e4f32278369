"""A stand-in for an object store, on the local disk, whose writer can die at any request."""

import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sparkcm.files.locations import LocalLocation


class Died(BaseException):
    """Every later request fails too, so no cleaning up takes effect."""


@contextmanager
def object_store(lives=10**9):
    """A rename copies and deletes file after file. Gives the requests, of which `lives` succeed."""
    requests, write = [], LocalLocation.write

    def request(verb, path):
        requests.append((verb, path))
        if len(requests) > lives:
            raise Died

    def files(path):
        return [path] if path.is_file() else sorted(x for x in path.rglob("*") if x.is_file())

    def put(place, pieces):
        request("put", place.path)
        write(place, pieces)

    def rename(place, target):
        assert not target.exists(), "a store does not rename onto what exists"
        for file in files(place.path):
            request("copy", copy := Path(target.path, file.relative_to(place.path)))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
            request("delete", file)
            file.unlink()
        shutil.rmtree(place.path, ignore_errors=True)

    def delete(place):
        for file in files(place.path):
            request("delete", file)
            file.unlink()
        shutil.rmtree(place.path, ignore_errors=True)

    with pytest.MonkeyPatch.context() as patch, suppress(Died):
        patch.setattr("sparkcm.files.staging.LocalLocation", type("Elsewhere", (), {}))
        patch.setattr("sparkcm.files.locking._EXPIRY_SECONDS", -1)
        patch.setattr("sparkcm.files.locking.time.sleep", lambda _: None)
        for name, method in {"write": put, "rename": rename, "delete": delete}.items():
            patch.setattr(LocalLocation, name, method)
        yield requests
