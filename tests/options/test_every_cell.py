"""Every option, at every entry point and for both tasks, either works or is refused by name."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import sparkcm
from sparkcm.cli.arguments import flag_of
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.ml.params import spec_of
from sparkcm.online.job import StreamJob
from sparkcm.online.state import State
from sparkcm.online.step import advance
from sparkcm.options.option import Entry
from sparkcm.options.spec import OPTIONS
from sparkcm.sklearn import TunedDecisionClassifier
from tests.label_sets import as_lists, featured

FEATURES, TRUTH = featured(400)
SCORES = 1 / (1 + np.exp(1.5 - 3 * FEATURES))
FLOOR, CAP = {"constraints": ["recall >= 0.3"]}, {"constraints": ["review_rate <= 10%"]}
CELLS = {
    "metric": {},
    "constraints": FLOOR,
    "confidence": {"confidence": 0.6, **FLOOR},
    "group_rule": {"group_rule": "per_group", "group_col": "g"},
    "solver": {"solver": "threshold"},
    "randomized": {"randomized": True},
    "classes": {"classes": [0, 1]},
    "positive_label": {"positive_label": 1},
    "actions": {"actions": ["0", "1"], "costs": {1: {"0": 3}, 0: {"1": 1}}, "metric": "cost"},
    "costs": {"costs": {1: {0: 3}, 0: {1: 1}}, "metric": "cost"},
    "spend": {"spend": {1: 2}},
    "review_cost": {"review_cost": 0.1, **CAP},
    "review_accuracy": {"review_accuracy": 0.9, **CAP},
    "priors": {"priors": {1: 0.2}},
    "limit": {"limit": 5},
    "budget": {"budget": 5, "spend": {1: 2}},
    "per_col": {"per_col": "g", "limit": 5},
    "label_col": {"label_col": "LABEL"},
    "label_cols": {"label_cols": ["a", "b", "c"]},
    "top": {"top": 1},
    "weight_col": {"weight_col": "w"},
    "group_col": {"group_col": "g"},
    "id_col": {"id_col": "t"},
    "prediction_col": {"prediction_col": "decision"},
    "probability_col": {"probability_col": "probability"},
    "probability_cols": {},
    "score_labels": {"score_labels": "a"},
    "logits": {"logits": True},
    "other": {"other": 0},
    "handle_invalid": {"handle_invalid": "skip"},
    "max_driver_rows": {"max_driver_rows": 1_000},
    "seed": {"seed": 3},
    "features_col": {"features_col": "FEATURES"},
    "learner": {"learner": "online"},
    "reg_param": {"reg_param": 0.1},
    "classifier": {},
    "holdout": {"holdout": 0.3},
    "folds": {"folds": 2},
    "features": {"features": ["x", "y"]},
    "ignore": {"ignore": ["y"]},
    "categorical": {"categorical": ["w"]},
    "text": {"text": ["z"]},
    "half_life": {"half_life": 100},
    "test_fraction": {"test_fraction": 0.3},
    "test_after": {"test_after": 300, "time_col": "t"},
    "time_col": {"time_col": "t", "test_after": 300},
    "baseline": {"baseline": "old"},
    "require_constraints": {"require_constraints": True},
    "engine": {"engine": "local"},
    "input_format": {"input_format": "csv"},
    "delimiter": {"delimiter": ","},
    "decimal": {"decimal": "."},
    "encoding": {"encoding": "utf-8"},
    "no_header": {},
}
"""A value for each option, with the other options that it needs. The walk supplies the rest."""

ONLY_OF_SETS = "label_cols", "top"  # either one makes the task that of label sets
TASKS = pytest.mark.parametrize("has_sets", [False, True], ids=["one_class", "label_sets"])


def rows(has_sets):
    label = as_lists(TRUTH) if has_sets else TRUTH[:, 0]
    frame = pd.DataFrame(np.c_[FEATURES, SCORES], columns=["x", "y", "z", "p_0", "p_1", "p_2"])
    count = np.arange(len(frame))
    others = {"g": np.where(count % 2, "n", "s"), "w": 1 + count % 3, "t": count}
    indicators = dict(zip("abc", TRUTH.T, strict=True))
    return frame.assign(label=label, old=list(label[::-1]), **others, **indicators)


def walk(entry, has_sets, run, spelling):
    """Try each option. `run` returns None if it works, and else the message that refuses it."""
    from pyspark.ml.classification import LogisticRegression as Own

    for name, option in OPTIONS.items():
        if (not CELLS[name] and name != "classifier") or (name in ONLY_OF_SETS and not has_sets):
            continue
        if name == "classifier" and entry != Entry.CLASSIFIER:
            continue
        chosen = CELLS[name] or {"classifier": Own(maxIter=3)}
        chosen = {x: y for x, y in chosen.items() if x == name or OPTIONS[x].is_taken_by(entry)}
        chosen = chosen | ({"classes": [0, 1, 2]} if has_sets and name == "classes" else {})
        chosen = {"metric": "micro_f1" if has_sets else "f1"} | chosen
        if has_sets and name in ("costs", "actions") and entry in (Entry.TRAIN, Entry.TUNE):
            chosen["label_cols"] = ["label"]  # nothing else says that the text is sets
        if name == "score_labels" and entry == Entry.ARRAYS:  # there it is an array
            continue
        refusal = run(chosen)
        if option.is_taken_by(entry) and (option.for_sets or not has_sets):
            assert refusal is None, name
        else:
            named = [spelling(OPTIONS[each]) for each in chosen if each != "metric"]
            named += [OPTIONS[each].keyword for each in chosen if each != "metric"]
            assert any(each in (refusal or "") for each in named), (name, refusal)


def refusal_of(call, **keywords):
    try:
        call(**keywords)
    except (sparkcm.SparkcmError, TypeError) as error:
        return str(error)


def keywords(chosen):
    return {OPTIONS[name].keyword: value for name, value in chosen.items()}


def flags(chosen):
    for name, value in chosen.items():
        if name == "costs":
            yield from ("--cost", 1, 0, 3, "--cost", 0, 1, 1)
        elif name == "spend":
            yield from ("--spend", 1, 2)
        elif value is True or value == "skip":
            yield flag_of(OPTIONS[name])
        else:
            value = [f"{x}={y}" for x, y in value.items()] if isinstance(value, dict) else value
            yield from (flag_of(OPTIONS[name]), ",".join(map(str, np.atleast_1d(value))))


@pytest.fixture
def file(tmp_path, has_sets):
    rows(has_sets).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_every_option_has_a_cell():
    assert list(CELLS) == list(OPTIONS)


@TASKS
def test_train(file, has_sets):
    def run(chosen):
        chosen = chosen | (FLOOR if "require_constraints" in chosen else {})
        columns = {} if "ignore" in chosen else {"features": ["x", "y", "z", "w"]}
        return refusal_of(sparkcm.train, data=file, **columns | keywords(chosen))

    walk(Entry.TRAIN, has_sets, run, lambda option: option.keyword)


@TASKS
@pytest.mark.parametrize("command", ["train", "tune"])
def test_the_commands_that_fit(local_cli, file, tmp_path, has_sets, command):
    def run(chosen):
        if "require_constraints" in chosen:
            chosen = chosen | FLOOR | {"test_fraction": 0.3}
        inputs = ["--scores", "p_0,p_1,p_2" if has_sets else "p_0"]
        if command == "train":
            inputs = [] if "ignore" in chosen else ["--features", "x,y,z,w"]
        target = "--out", tmp_path / "model", "--overwrite"
        outcome = local_cli(command, file, *inputs, *flags(chosen), *target)
        return outcome.err if outcome.status else None

    walk(Entry[command.upper()], has_sets, run, flag_of)


@TASKS
@pytest.mark.parametrize("command", ["predict", "evaluate", "monitor"])
def test_the_commands_that_apply_a_model(local_cli, file, tmp_path, has_sets, command):
    metric = "micro_f1" if has_sets else "f1"
    options = FLOOR | ({} if has_sets else CELLS["spend"])
    sparkcm.train(file, metric, features=["x", "y", "z"], **options).save(tmp_path / "model")
    target = ("--out", tmp_path / "out.csv", "--mode", "overwrite") if command == "predict" else ()

    def run(chosen):
        chosen = {name: value for name, value in chosen.items() if name != "metric"}
        outcome = local_cli(command, tmp_path / "model", file, *flags(chosen), *target)
        return outcome.err if outcome.status else None

    walk(Entry[command.upper()], has_sets, run, lambda x: flag_of(x).replace("costs", "cost"))


@TASKS
def test_arrays(has_sets):
    scores, truth = (SCORES, TRUTH) if has_sets else (SCORES[:, 0], TRUTH[:, 0])

    def tune_and_evaluate(**options):
        options |= {"groups": rows(has_sets).g} if "group_rule" in options else {}
        sparkcm.tune(scores, truth, **options).evaluate(scores, truth, **options)

    def run(chosen):
        return refusal_of(tune_and_evaluate, **keywords(chosen))

    walk(Entry.ARRAYS, has_sets, run, lambda option: option.keyword)


@TASKS
def test_the_scikit_learn_class(has_sets):
    truth = TRUTH if has_sets else TRUTH[:, 0]
    inner = OneVsRestClassifier(LogisticRegression()).fit(FEATURES, truth)

    def fit_and_score(**options):
        groups = rows(has_sets).g if "group_rule" in options else None
        model = TunedDecisionClassifier(inner, prefit="confidence" in options, **options)
        assert np.isfinite(
            model.fit(FEATURES, truth, groups=groups).score(FEATURES, truth, None, groups)
        )

    def run(chosen):
        return refusal_of(fit_and_score, **keywords(chosen))

    walk(Entry.SKLEARN, has_sets, run, lambda option: option.keyword)


def test_a_stream():
    cells = pa.table({"features": FEATURES.tolist(), "label": TRUTH[:, 0], "w": rows(False).w})

    def follow(**chosen):
        spec = replace(spec_of(sparkcm.TunedClassifier()), **chosen)
        job = StreamJob(replace(spec, features=["features"], ignore=None))
        state = advance(
            job, State(json.loads(json.dumps(job.settings))), LocalEngine().table_of(cells)
        )
        assert job.report(state)["solver"] in ("threshold", "smoothed")

    def run(chosen):
        return refusal_of(follow, **chosen)

    walk(Entry.STREAM | Entry.STREAMED_STAGE, False, run, lambda option: option.param)
    for name in ONLY_OF_SETS:
        assert OPTIONS[name].param in run({"metric": "macro_f1", **CELLS[name]})
    assert "several labels" in run({"metric": "micro_f1"})


@pytest.mark.slow
@TASKS
@pytest.mark.parametrize("entry", [Entry.TUNER, Entry.CLASSIFIER], ids=["tuner", "classifier"])
def test_the_stages(spark, has_sets, entry):
    frame = rows(has_sets).assign(features=FEATURES.tolist())
    frame = spark.createDataFrame(frame).coalesce(1).cache()
    if entry == Entry.TUNER:
        frame = frame.selectExpr(
            "*", f"{'array(p_0, p_1, p_2)' if has_sets else 'p_0'} AS probability"
        )
    kind = sparkcm.DecisionTuner if entry == Entry.TUNER else sparkcm.TunedClassifier

    def fit_and_transform(**params):
        assert kind(**params).fit(frame).transform(frame).count() == len(TRUTH)

    def run(chosen):
        return refusal_of(fit_and_transform, **{OPTIONS[x].param: y for x, y in chosen.items()})

    walk(entry, has_sets, run, lambda option: option.param)
