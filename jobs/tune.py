"""`spark-submit jobs/tune.py`, with the arguments of `sparkcm tune`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["tune", *sys.argv[1:]])):
    sys.exit(status)
