"""`sparkcm demo`: the whole job, on generated data."""

from argparse import Namespace
from pathlib import Path
from tempfile import mkdtemp

from pyspark.sql import SparkSession

from sparkcm.cli import train
from sparkcm.cli.arguments import parse
from sparkcm.cli.terminal import Terminal
from sparkcm.core.progress import log
from sparkcm.io import synthetic
from sparkcm.io.outputs import write_table

_ROWS = 30_000


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    folder = Path(mkdtemp(prefix="sparkcm-demo-"))
    points, model = f"file:{folder / 'points.csv'}", f"file:{folder / 'model'}"
    log.info("Generating %s points of three overlapping classes: 85%%, 10%% and 5%%", f"{_ROWS:,}")
    write_table(synthetic.gaussian(spark, _ROWS, seed=0).select("x1", "x2", "label"), points)
    command = ["train", points, "--metric", "gmean", "--out", model]
    train.run(spark, parse(command + ["--json"] * args.json), terminal)
    terminal.note(
        f"\nThat was: sparkcm train points.csv --metric gmean --out model\n"
        f"The report is also a page: {folder / 'model' / 'report.html'}"
    )
