"""`sparkcm export`: a saved rule as JSON or as SQL."""

from argparse import Namespace
from dataclasses import replace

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
    policy = policy_of(rule)
    is_readable = policy.form.layout or not schema.is_packed
    if not (scores := args.scores or (is_readable and list(schema.scores))):
        classes = policy.classes
        rule = Rule(replace(policy, form=replace(policy.form, logits=False)))
        scores = [f"p_{classes.name(index)}" for index in range(len(classes))]
        terminal.note(
            f"The SQL reads the columns {listing(scores, most=3)}, which `predict --probabilities` "
            "writes. --scores names others."
        )
    group = schema.group.columns if schema.group else None
    options = {"draw": args.draw, "dialect": args.dialect, "output": args.output}
    labels = schema.score_labels if len(scores) == 1 else None
    print(rule.to_sql(scores, group=group, score_labels=labels, **options))
