"""The best decision rule for any function of the confusion matrix, in one process or on Spark.

Names are imported on first use, so `Rule` and `tune` need no PySpark, and executors no SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparkcm import old_pickles
from sparkcm._version import __version__

if TYPE_CHECKING:
    from sparkcm import metrics
    from sparkcm.api import tune
    from sparkcm.core.errors import InfeasibleError, SparkcmError
    from sparkcm.core.notices import SparkcmWarning
    from sparkcm.ml.classifier import TunedClassifier, TunedClassifierModel
    from sparkcm.ml.evaluator import ConfusionEvaluator, confusion_matrix
    from sparkcm.report import Report
    from sparkcm.rule import Rule

    pass
    from sparkcm.api import train
    from sparkcm.ml.tuner import DecisionModel, DecisionTuner
    from sparkcm.online.ocmo import OCMO
    from sparkcm.online.query import stream

__all__ = [
    "OCMO",
    "ConfusionEvaluator",
    "DecisionModel",
    "DecisionTuner",
    "InfeasibleError",
    "Report",
    "Rule",
    "SparkcmError",
    "SparkcmWarning",
    "TunedClassifier",
    "TunedClassifierModel",
    "__version__",
    "confusion_matrix",
    "load",
    "metrics",
    "stream",
    "train",
    "tune",
]

_HOMES = {
    "ConfusionEvaluator": "ml.evaluator",
    "DecisionModel": "ml.tuner",
    "DecisionTuner": "ml.tuner",
    "InfeasibleError": "core.errors",
    "OCMO": "online.ocmo",
    "Report": "report",
    "Rule": "rule",
    "SparkcmError": "core.errors",
    "SparkcmWarning": "core.notices",
    "TunedClassifier": "ml.classifier",
    "TunedClassifierModel": "ml.classifier",
    "confusion_matrix": "ml.evaluator",
    "load": "api",
    "stream": "online.query",
    "train": "api",
    "tune": "api",
}

old_pickles.install()


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("sparkcm.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'sparkcm' has no attribute '{name}'")
    return getattr(import_module(f"sparkcm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
