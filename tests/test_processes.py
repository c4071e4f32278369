import os
import sys

import psutil

from tests.processes import running


def test_processes_that_have_ended_are_not_running():
    zombie, gone = (psutil.Popen([sys.executable, "-c", ""]) for _ in range(2))
    gone.wait()
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    assert list(running([zombie, gone, psutil.Process()])) == [psutil.Process()]
    zombie.wait()
