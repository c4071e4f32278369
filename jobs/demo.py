"""`spark-submit jobs/demo.py`, with the arguments of `sparkcm demo`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["demo", *sys.argv[1:]])):
    sys.exit(status)
