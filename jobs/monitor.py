"""`spark-submit jobs/monitor.py`, with the arguments of `sparkcm monitor`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["monitor", *sys.argv[1:]])):
    sys.exit(status)
