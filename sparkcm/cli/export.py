"""`sparkcm export`: a saved rule as JSON or as SQL."""

from argparse import Namespace

from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import listing
from sparkcm.core.runtime.versioning import reading
from sparkcm.files.model_folder import INPUT
from sparkcm.pipeline import saving
from sparkcm.rule import Rule, policy_of
from sparkcm.table.schema import InputSchema


def run(args: Namespace, terminal: Terminal) -> None:
    files = saving.read_files(args.model)
    rule = Rule(saving.deciding_rule(files))
    if args.format == "json":
        print(rule.to_json())
        return
    with reading(files.what(INPUT)):
        schema = InputSchema.from_dict(files.json(INPUT))
    if policy_of(rule).reviews and args.output == "prediction":
        terminal.note(
            "This is the automatic decision. --output review gives the rows for a person."
        )
    if not (scores := args.scores or (not schema.is_packed and list(schema.scores))):
        classes = policy_of(rule).classes
        scores = [f"p_{classes.name(index)}" for index in range(len(classes))]
        terminal.note(
            f"The SQL reads the columns {listing(scores, most=3)}, which `predict --probabilities` "
            "writes. --scores names others."
        )
    group = schema.group.columns if schema.group else None
    print(
        rule.to_sql(scores, draw=args.draw, group=group, dialect=args.dialect, output=args.output)
    )
