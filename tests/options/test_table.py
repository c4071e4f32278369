"""What is written out by hand is held to the table of options."""

import re
from inspect import signature

import pytest

import sparkcm
from sparkcm.cli.arguments import flag_of
from sparkcm.core.metrics import catalogue
from sparkcm.options.option import Entry
from sparkcm.options.spec import OPTIONS, options_of
from sparkcm.sklearn import TunedDecisionClassifier
from tests.conftest import ROOT

ARRAYS = {"probabilities", "labels", "weights", "groups", "ids", "columns", "score_labels"}


@pytest.mark.parametrize(
    ("function", "entry", "others"),
    [
        (sparkcm.train, Entry.TRAIN, {"data", "test", "positive", "skip_invalid"}),
        (sparkcm.tune, Entry.ARRAYS, ARRAYS),
        (sparkcm.Rule.evaluate, Entry.ARRAYS, {"self", *ARRAYS}),
        (TunedDecisionClassifier, Entry.SKLEARN, {"estimator", "prefit", "probability", "n_jobs"}),
    ],
)
def test_a_signature_has_the_options_of_its_entry_point(function, entry, others):
    found = {
        name: x.default for name, x in signature(function).parameters.items() if name not in others
    }
    expected = {each.keyword: each.default for each in options_of(entry)}
    expected |= {"metric": found["metric"]} | ({"folds": 5} if entry == Entry.SKLEARN else {})
    assert found == expected
    documented = function.__doc__ + (sparkcm.tune.__doc__ if "self" in others else "")
    assert [name for name in found if name not in documented] == []


@pytest.mark.parametrize(
    "kind", [sparkcm.TunedClassifier, sparkcm.DecisionTuner, sparkcm.ConfusionEvaluator]
)
def test_a_stage_shows_its_params_in_its_signature_and_its_help(kind):
    names = {each.name for each in kind().params}
    assert set(signature(kind).parameters) == names
    assert [name for name in names if f"{name} : " not in kind.__doc__] == []
    assert kind().setWeightCol("w").getWeightCol() == "w"


def options():
    commands = "TRAIN", "TUNE", "STREAM", "PREDICT", "EVALUATE", "MONITOR"
    python = Entry.TRAIN | Entry.ARRAYS | Entry.SKLEARN
    stages = Entry.CLASSIFIER | Entry.TUNER | Entry.EVALUATOR
    yield "| Flag | Keyword | Param | Meaning |\n|---|---|---|---|"
    for each in OPTIONS.values():
        is_flag = any(each.is_taken_by(Entry[name]) for name in commands)
        names = flag_of(each), each.keyword, each.param
        takers = is_flag, each.entries & python, each.entries & stages
        cells = [f"`{name}`" if taken else "" for name, taken in zip(names, takers, strict=True)]
        is_code = each.name in ("input_format", "engine")
        meaning = each.help if is_code else each.help[0].upper() + each.help[1:]
        yield f"| {' | '.join(cells)} | {meaning}{'' if each.for_sets else '¹'} |"


def metrics():
    meanings = catalogue.reference()
    assert [x.partition("(")[0] for names in meanings for x in names] == list(catalogue.NAMES)
    yield "| Metric | Value |\n|---|---|"
    for names, meaning in meanings.items():
        yield f"| {', '.join(f'`{name}`' for name in names)} | {meaning} |"


@pytest.mark.parametrize("table", [options, metrics])
def test_the_manual_has_the_table(request, table):
    page, expected = ROOT / "docs" / f"{table.__name__}.md", "\n".join(table())
    written = re.search(r"(?s)<!-- generated -->\n\n(.*?)\n\n<!-- end -->", page.read_text())[1]
    if request.config.getoption("update_golden"):
        page.write_text(page.read_text().replace(written, expected))
    else:
        assert written == expected, "run this test with --update-golden"
