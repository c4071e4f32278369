"""`spark-submit jobs/export.py`, with the arguments of `sparkcm export`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["export", *sys.argv[1:]])):
    sys.exit(status)
