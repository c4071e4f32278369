"""`spark-submit jobs/retune.py`, with the arguments of `sparkcm tune`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["retune", *sys.argv[1:]])):
    sys.exit(status)
