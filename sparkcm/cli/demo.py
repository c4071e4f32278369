"""`sparkcm demo`: the whole job, on generated data."""

from argparse import Namespace
from pathlib import Path
from tempfile import mkdtemp

from sparkcm.cli import train
from sparkcm.cli.arguments import parse
from sparkcm.cli.inputs import open_engine
from sparkcm.cli.terminal import Terminal
from sparkcm.core.runtime.progress import log
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.writing import Output
from sparkcm.pipeline import synthetic

_ROWS = 30_000


def run(args: Namespace, terminal: Terminal) -> None:
    folder = Path(mkdtemp(prefix="sparkcm-demo-"))
    points, model = f"file:{folder / 'points.csv'}", f"file:{folder / 'model'}"
    command = parse(["train", points, "--metric", "gmean", "--out", model])
    command.json = args.json
    with open_engine(args, terminal, []) as engine:
        log.info("Generating %s points of three classes: 85%%, 10%% and 5%%", f"{_ROWS:,}")
        rows = synthetic.gaussian(LocalEngine(), _ROWS, seed=0).select(["x1", "x2", "label"])
        Output(LocalEngine(), points).write(rows)
        train.run_job(train.job_of(command), engine, command, terminal)
    terminal.note(
        f"\nThat was: sparkcm train points.csv --metric gmean --out model\n"
        f"The report is also a page: {folder / 'model' / 'report.html'}"
    )
    if engine.name == "local":
        terminal.note("For the same job on Spark: sparkcm demo --engine spark")
