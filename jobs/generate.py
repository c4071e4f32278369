"""`spark-submit jobs/generate.py`, with the arguments of `sparkcm generate`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["generate", *sys.argv[1:]])):
    sys.exit(status)
