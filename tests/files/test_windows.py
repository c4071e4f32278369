"""Saving where the calls behave as Python's documentation says that they do on Windows."""

import os
from pathlib import Path, PureWindowsPath
from threading import Timer

import psutil
import pytest

import sparkcm
from sparkcm.files.locations import LocalLocation, is_local
from tests.loans import loans


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    real_replace, real_unlink = Path.replace, Path.unlink

    def require_closed(path):
        if any(Path(each.path).is_relative_to(path) for each in psutil.Process().open_files()):
            raise PermissionError(13, "The file is being used by another process")

    def replace(source, target):
        require_closed(source)
        require_closed(target)
        if Path(target).is_dir():
            raise PermissionError(13, "Access is denied")
        real_replace(source, target)

    def unlink(path, **options):
        require_closed(path)
        real_unlink(path, **options)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(Path, "unlink", unlink)
    for name in ("fsync", "sched_getaffinity", "O_DIRECTORY"):
        monkeypatch.delattr(os, name)


def test_a_model_and_its_decisions_are_saved_and_replaced(local_cli, lender, as_csv, tmp_path):
    (tmp_path / "m").mkdir()
    for _ in range(2):
        sparkcm.load(lender).save(tmp_path / "m", overwrite=True)
    for name in ("out.csv", "out.parquet"):
        for mode in ("error", "overwrite", "append"):
            flags = "--out", tmp_path / name, "--mode", mode
            outcome = local_cli("predict", tmp_path / "m", as_csv(loans(50)), *flags)
            assert outcome.status == 0, outcome.err


def test_a_writer_waits_for_a_reader_to_close_the_file(lender, tmp_path):
    model = sparkcm.load(lender)
    model.save(tmp_path / "m")
    with (tmp_path / "m" / "rule.json").open() as reader:
        with pytest.raises(sparkcm.SparkcmError, match="being used"):
            model.save(tmp_path / "m", overwrite=True)
        assert sparkcm.load(tmp_path / "m").rule == model.rule
        Timer(0.3, reader.close).start()
        model.save(tmp_path / "m", overwrite=True)


def test_a_path_with_a_drive_and_backslashes_has_its_name_and_its_files():
    folder = LocalLocation(PureWindowsPath(r"C:\models\loans"))
    assert (folder.uri, folder.name) == ("file:/C:/models/loans", "loans")
    assert folder.holds(folder / "spark" / "metadata")
    assert is_local(str(folder))
