"""`spark-submit jobs/evaluate.py`, with the arguments of `sparkcm evaluate`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["evaluate", *sys.argv[1:]])):
    sys.exit(status)
