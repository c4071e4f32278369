import os
import shutil
import subprocess
import sys
from pathlib import Path

import sparkcm

PARSE = """
from sparkcm.files import libsvm
print(libsvm.__file__, libsvm.parse(b"1 3:2")[1].values)
"""


def test_loops_compile_from_a_zip_with_nowhere_to_keep_them(tmp_path):
    archive = shutil.make_archive(
        tmp_path / "code", "zip", Path(sparkcm.__file__).parents[1], "sparkcm"
    )
    nowhere = f"{archive}/home"
    settings = {"PYTHONPATH": archive, "HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    done = subprocess.run(
        [sys.executable, "-c", PARSE],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == f"{archive}/sparkcm/files/libsvm.py [2.]", done.stderr
