"""A made-up row that a model can decide. It shows what the model takes, and is nobody's data."""

from typing import Any

from sparkcm.core.inputs.groups import parts_of
from sparkcm.pipeline.steps.model import Model
from sparkcm.table.encoder import Feature

_LONGEST_DENSE = 10_000


def example_row(model: Model) -> dict[str, Any]:
    schema, policy = model.schema, model.policy
    row: dict[str, Any] = dict.fromkeys(model.input_columns, 1.0)
    if schema.encoder:
        width = (model.scorer and model.scorer.width) or 1
        row |= {each.column: _cell(each, width) for each in schema.encoder.features}
    else:
        row |= _scores(model)
    if policy.groups and schema.group:
        first, columns = policy.groups[0], schema.group.columns
        row |= dict(zip(columns, parts_of(first) if columns[1:] else [first], strict=True))
    return row


def _cell(feature: Feature, width: int) -> Any:
    if feature.kind == "vector":
        sparse = {
            "type": 0,
            "size": (size := feature.size or width),
            "indices": [0],
            "values": [1.0],
        }
        return [0.0] * size if size <= _LONGEST_DENSE else sparse
    if feature.kind == "category":
        return next(filter(None, feature.categories), "")
    return {"number": feature.fill, "date": "2025-01-31", "text": "some words"}[feature.kind]


def _scores(model: Model) -> dict[str, Any]:
    schema, classes, layout = model.schema, model.policy.classes, model.policy.form.layout
    names, share = list(map(classes.name, range(len(classes)))), 1 / len(classes)
    if not (layout or schema.is_packed):
        return dict.fromkeys(schema.scores, share)
    scores, labels = (share, names[0]) if layout == "label" else ([share] * len(names), names)
    if schema.score_labels:
        return {schema.scores[0]: scores, schema.score_labels: labels}
    cells = {
        None: scores,
        "label": {"label": labels, "score": scores},
        "lists": {"labels": labels, "scores": scores},
        "pairs": [{"label": name, "score": share} for name in names],
    }
    return {schema.scores[0]: cells.get(layout, dict.fromkeys(names, share))}
