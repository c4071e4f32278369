import shutil
import sys
from pathlib import Path

import pytest

import sparkcm
from tests.processes import run

PARSE = """
from sparkcm.files import libsvm
print(libsvm.__file__, libsvm.parse(b"1 3:2")[1].values)
"""


@pytest.mark.slow
def test_loops_compile_from_a_zip_with_nowhere_to_keep_them(tmp_path):
    archive = shutil.make_archive(
        tmp_path / "code", "zip", Path(sparkcm.__file__).parents[1], "sparkcm"
    )
    nowhere = f"{archive}/home"
    settings = {"PYTHONPATH": archive, "HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    done = run(sys.executable, "-c", PARSE, folder=tmp_path, **settings)
    assert done.stdout.strip() == f"{archive}/sparkcm/files/libsvm.py [2.]", done.stderr
