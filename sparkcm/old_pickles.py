"""Open the pickles of earlier releases, which name classes by the modules that they were in.

A `Rule` is now pickled as its JSON form, so no later move needs an entry here.
"""

import sys
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_HERE, _KINDS = "old_pickles:", "core.rules.kinds."
_MOVED = {
    "core.reports.report": {"Report": "report:Report"},
    "core.rules.rule": {"Rule": "rule:Rule"},
    "core.rules.atoms": {
        "Band": f"{_KINDS}band:Band",
        "ClassWeights": f"{_KINDS}class_weights:ClassWeights",
        "Cutoffs": f"{_KINDS}cutoffs:Cutoffs",
        "Cuts": f"{_KINDS}cuts:Cuts",
        "LossMatrix": f"{_HERE}_LossInTuples",
        "Mixture": "core.rules.mixture:Mixture",
        "Threshold": f"{_KINDS}threshold:Threshold",
    },
    "multilabel": {},
    "multilabel.arrays": {"SetRule": "rule:Rule"},
    "multilabel.atoms": {
        "RowF1": f"{_KINDS}row_f1:RowF1",
        "Thresholds": f"{_KINDS}label_thresholds:LabelThresholds",
        "TopK": f"{_KINDS}top_k:TopK",
    },
    "multilabel.policy": {"Labels": "core.labels:Labels", "SetPolicy": f"{_HERE}_PolicyOfOneAtom"},
}


def install() -> None:
    """Register the old modules. Each imports a class only when a pickle asks for it."""
    for name, homes in _MOVED.items():
        module = ModuleType(f"sparkcm.{name}")
        vars(module)["__getattr__"] = partial(_resolved, homes)
        sys.modules[module.__name__] = module


def _resolved(homes: dict[str, str], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    return resolve_name(f"sparkcm.{homes[name]}")


class _LossInTuples:
    """This unpickles as a `LossMatrix`, whose numbers were once tuples."""

    def __new__(cls) -> Any:
        return _converting(resolve_name(f"sparkcm.{_KINDS}loss_matrix:LossMatrix"), _loss)


class _PolicyOfOneAtom:
    """This unpickles as a `Policy`, which for label sets once had one atom and no mixtures."""

    def __new__(cls) -> Any:
        return _converting(resolve_name("sparkcm.core.rules.policy:Policy"), _policy)


def _converting(kind: type, convert: Callable[[Any, dict[str, Any]], object]) -> object:
    """Return a blank instance that converts the state that it is given, and then is a `kind`."""

    def set_state(self: object, state: dict[str, Any]) -> None:
        vars(self).update(vars(convert(kind, state)))
        object.__setattr__(self, "__class__", kind)

    return object.__new__(type(kind.__name__, (kind,), {"__setstate__": set_state}))


def _loss(kind: Any, state: dict[str, Any]) -> object:
    return kind.of(state["loss"])


def _policy(kind: Any, state: dict[str, Any]) -> object:
    return kind.of_atom(state["classes"], state["atom"])
