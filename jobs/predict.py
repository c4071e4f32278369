"""`spark-submit jobs/predict.py`, with the arguments of `sparkcm predict`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["predict", *sys.argv[1:]])):
    sys.exit(status)
