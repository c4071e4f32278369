"""One row of the table of options, and the entry points that may take it."""

import re
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

from sparkcm.options.values import ValueType


class Entry(Flag):
    """The ways in. An option names those that take it."""

    TRAIN = auto()  # the command, and `sparkcm.train`
    TUNE = auto()  # this and the next four are commands
    STREAM = auto()
    PREDICT = auto()
    EVALUATE = auto()
    MONITOR = auto()
    ARRAYS = auto()  # `sparkcm.tune` and `Rule.evaluate`
    SKLEARN = auto()  # `TunedDecisionClassifier`
    CLASSIFIER = auto()  # the stage `TunedClassifier`
    TUNER = auto()  # the stage `DecisionTuner`
    EVALUATOR = auto()  # the stage `ConfusionEvaluator`
    STREAMED_STAGE = auto()  # a stage that is given to `sparkcm.stream`
    RETUNE = TUNE


@dataclass(frozen=True)
class Option:
    """An option's names, type, default and help, and the entry points and tasks that take it."""

    name: str  # its field of `Spec`
    default: Any
    type: ValueType
    entries: Entry
    help: str
    section: str  # of `--help`
    keyword: str  # in Python functions
    flag: str  # on the command line and in job files, in snake case
    for_sets: bool  # whether it applies to several labels a row

    @property
    def param(self) -> str:
        """Its name among the stages' Params."""
        return re.sub("_(.)", lambda found: found[1].upper(), self.name)

    def is_taken_by(self, entries: Entry) -> bool:
        """Tell whether any of these entry points takes it."""
        return bool(self.entries & entries)


def option(
    type: ValueType,
    entries: Entry,
    section: str,
    help: str,
    *,
    default: Any = None,
    keyword: str | None = None,
    flag: str | None = None,
    for_sets: bool = True,
) -> Any:
    """Declare a field of `Spec`. By default its name is its `keyword`, and that is its `flag`."""

    def named(name: str) -> Option:
        spellings = keyword or name, flag or keyword or name
        return Option(name, default, type, entries, help, section, *spellings, for_sets)

    return field(default=default, metadata={"option": named})
