"""`sparkcm monitor`: a saved model on later rows, period by period, with or without labels."""

from argparse import Namespace

from sparkcm.cli.inputs import open_model, read
from sparkcm.cli.page import Page
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.core.runtime.progress import log
from sparkcm.pipeline.monitor import monitor, require_latest
from sparkcm.render.monitoring import Monitoring


def run(args: Namespace, terminal: Terminal) -> None:
    with open_model(args, terminal, [args.out]) as (model, engine):
        if args.require_constraints and not model.spec.constraints:
            raise OptionError(
                "--require-constraints needs a model that was tuned with --constraint."
            )
        page = Page.of(engine, args.out) if args.out else None
        log.info("Monitoring the rows of %s", args.data)
        table = read(engine, args.data, model.spec, model.schema.decimal)
        monitored = monitor(table, model, args.by, args.every, args.data)
        if page:
            page.write(Monitoring(monitored).to_html())
    terminal.monitoring(monitored, args.json)
    if args.require_constraints:
        require_latest(monitored)
