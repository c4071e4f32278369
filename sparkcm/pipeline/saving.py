"""A model as a folder. Its `spark/` is also a saved stage, though no JVM writes or reads it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyarrow import parquet

from sparkcm.core.errors import FileError
from sparkcm.core.notices import Notice, warn
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.versioning import check_version, missing_model, parse_json, reading
from sparkcm.engines.choice import is_on_spark
from sparkcm.files import model_folder
from sparkcm.files.locations import LocalLocation, Location, is_local
from sparkcm.files.model_folder import INPUT, KEYS, PAGE, REPORT, RULE, STAGE, ModelFiles, as_json
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.marginals import MarginalScorer
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.options.saved_params import param_from_json
from sparkcm.options.spec import Spec
from sparkcm.pipeline.saved_scorers import restored_scorer, saved_scorer
from sparkcm.pipeline.steps.model import Model, typed_schema
from sparkcm.report import Report, saved_report
from sparkcm.table.schema import InputSchema

STAGE_VERSION = 2

_OTHER_RULE = Notice(
    "edited_rule",
    f"{RULE} was edited after this report was made, so these figures are of another rule than the "
    "one that now decides. Run `sparkcm evaluate` for the edited rule's figures.",
)


def save(model: Model, target: Location, overwrite: bool) -> None:
    with model_folder.staged_model(target, overwrite) as folder:
        write_model(model, folder)


def write_model(model: Model, folder: Location) -> None:
    """Write the model's files into an empty folder."""
    assert model.report is not None
    scorer = folder / STAGE / "scorer"

    def write_table(table: pa.Table) -> None:
        plain = {"use_dictionary": False, "compression": "none", "write_statistics": False}
        parquet.write_table(table, sink := pa.BufferOutputStream(), **plain)
        (scorer / "part-00000.parquet").write([sink.getvalue().to_pybytes()])

    kind = "TunedClassifierModel" if model.scorer else "DecisionModel"
    metadata = {
        "class": f"sparkcm.{kind}",
        "uid": f"{kind}_{uuid4().hex[:12]}",
        "paramMap": model.spec.params(only_set=True),
        "sparkcm": stage_state(model, write_table, scorer.uri),
    }
    files = {
        f"{STAGE}/metadata/part-00000": json.dumps(metadata).encode() + b"\n",
        INPUT: as_json({"version": model_folder.VERSION, **model.schema.to_dict()}),
        RULE: json.dumps(saved_form.encode(model.policy), indent=2).encode() + b"\n",
        REPORT: as_json(model.report),
        PAGE: Report(model.report).to_html().encode(),
    }
    files |= {KEYS: model.trained_on} if model.trained_on else {}
    for name, content in files.items():
        (folder / name).write([content])
    model_folder.write_manifest(folder)


def read_files(path: str | PathLike[str]) -> ModelFiles:
    """Read a model's files from this machine's disks if it is there, and else through Spark."""
    folder = str(path).rstrip("/") or "/"
    if is_local(folder) and (LocalLocation.of(folder).exists() or not is_on_spark()):
        return model_folder.read_model(_read_local, folder)
    from sparkcm.engines.spark.hadoop import read_through_spark
    from sparkcm.engines.spark.session import start_session

    return model_folder.read_model(partial(read_through_spark, start_session()), folder)


def load(path: str | PathLike[str]) -> Model:
    files = read_files(path)
    with reading(files.what(INPUT)):
        schema = InputSchema.from_dict(files.json(INPUT))
    (name, text), *_ = files.below(f"{STAGE}/metadata").items()
    with reading(what := files.what(name)):
        metadata = parse_json(text, what)
        params = {key: param_from_json(key, value) for key, value in metadata["paramMap"].items()}
        spec = Spec.of_params(params, learns=schema.encoder is not None)
        if schema.encoder and metadata.get("sparkVersion", "").startswith(("3.", "4.0.")):
            schema = replace(schema, encoder=replace(schema.encoder, before_spark_4_1=True))
        stage = f"{files.folder}/{STAGE}"
        if is_local(stage) and LocalLocation.of(stage).exists():
            stage = LocalLocation.of(stage).pattern
        model = restored_stage(
            metadata["sparkcm"], spec, what, stage, partial(_scorer_files, files)
        )
    report = saved_report(files.json(REPORT), files.what(REPORT))
    if (policy := deciding_rule(files, model.policy)) != model.policy:
        report["warnings"] = [
            _OTHER_RULE.saved,
            *report["warnings"],
        ]
    return replace(
        model, schema=schema, policy=policy, report=report, trained_on=files.contents.get(KEYS)
    )


def deciding_rule(files: ModelFiles, fitted: Policy | None = None) -> Policy:
    """Read the rule. The file that people read is the one that decides."""
    policy = saved_form.from_json(files.contents[RULE], files.what(RULE))
    if fitted is not None and policy.classes.labels != fitted.classes.labels:
        raise FileError(f"{files.what(RULE)} is for other classes than the model. Restore it.")
    if files.is_rule_edited:
        message = f"{files.what(RULE)} has changed since it was saved, and decides as it is now."
        warn([Notice("edited_rule", message)])
    return policy


def stage_state(model: Model, write_table: Callable[[pa.Table], None], path: str) -> dict[str, Any]:
    """Return what a saved stage keeps in its metadata.

    The scorer goes to `path`, or to `write_table`.
    """
    state = {
        "version": STAGE_VERSION,
        "rule": saved_form.encode(model.policy),
        "report": model.report,
        "label_type": model.label_type,
    }
    if isinstance(model.scorer, PlainScorer):
        state["scorer"], table = saved_scorer(model.scorer)
        write_table(table)
    elif model.scorer is not None:
        from sparkcm.engines.spark.mllib_scorer import MllibScorer

        assert isinstance(model.scorer, MllibScorer)
        state["scorer"] = model.scorer.save(path)
    return state


def restored_stage(
    state: Mapping[str, Any],
    spec: Spec,
    what: str,
    path: str,
    scorer_files: Callable[[], Mapping[str, bytes]],
) -> Model:
    check_version(state["version"], STAGE_VERSION, what)
    policy, report = saved_form.decode(state["rule"], what), state["report"]
    scorer: Scorer | None = None
    if spec.learns:
        if not (files := scorer_files()):
            raise missing_model(path, "scorer")
        if (scorer := restored_scorer(state["scorer"], files)) is None:
            from sparkcm.engines.spark.mllib_scorer import MllibScorer

            scorer = MllibScorer.restored(state["scorer"], f"{path}/scorer", policy.classes)
        elif policy.has_sets and isinstance(scorer, LinearScorer):
            scorer = MarginalScorer(**scorer.__getstate__())
    label_type = state["label_type"]
    return Model(
        typed_schema(spec), spec, policy, scorer, label_type, report and saved_report(report)
    )


def _read_local(folder: str, name: str) -> dict[str, bytes]:
    return model_folder.read_local(LocalLocation.of(folder), name)


def _scorer_files(files: ModelFiles) -> dict[str, bytes]:
    return {f"{files.folder}/{name}": x for name, x in files.below(f"{STAGE}/scorer").items()}
