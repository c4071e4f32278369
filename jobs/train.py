"""`spark-submit jobs/train.py`, with the arguments of `sparkcm train`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["train", *sys.argv[1:]])):
    sys.exit(status)
