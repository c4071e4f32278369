"""What is written out by hand is held to the table of options."""

from inspect import signature

import pytest

import sparkcm
from sparkcm.cli.arguments import flag_of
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


def table():
    commands = [
        x for x in Entry if x.name in ("TRAIN", "TUNE", "STREAM", "PREDICT", "EVALUATE", "MONITOR")
    ]
    python = {"train": Entry.TRAIN, "tune": Entry.ARRAYS, "scikit-learn": Entry.SKLEARN}
    stages = {"classifier": Entry.CLASSIFIER, "tuner": Entry.TUNER, "evaluator": Entry.EVALUATOR}
    yield "| Flag | Keyword | Param | Meaning |\n|---|---|---|---|"
    for each in OPTIONS.values():
        cells = []
        for name, entries in (
            (flag_of(each), {x.name.lower(): x for x in commands}),
            (each.keyword, python),
            (each.param, stages),
        ):
            takers = [word for word, entry in entries.items() if each.is_taken_by(entry)]
            where = "" if len(takers) == len(entries) else f" ({', '.join(takers)})"
            cells.append(f"`{name}`{where}" if takers else "")
        meaning = (
            each.help[0].upper() + each.help[1:]
            if each.name not in ("input_format", "engine")
            else each.help
        )
        meaning += "" if each.for_sets else ". Not for several labels a row"
        yield f"| {' | '.join(cells)} | {meaning} |"


def test_the_manual_has_the_table(request):
    page, expected = ROOT / "docs" / "options.md", "\n".join(table()) + "\n"
    if request.config.getoption("update_golden"):
        page.write_text(page.read_text().partition("| Flag |")[0] + expected)
    assert page.read_text().endswith(expected), "run this test with --update-golden"
