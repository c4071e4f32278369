"""`spark-submit jobs/stream.py`, with the arguments of `sparkcm stream`."""

import sys

from sparkcm.cli.main import main

if __name__ == "__main__" and (status := main(["stream", *sys.argv[1:]])):
    sys.exit(status)
