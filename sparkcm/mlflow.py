"""A saved model as an MLflow pyfunc. It is served with no Java, and nothing is pickled."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import catch_warnings, simplefilter

import pandas as pd
from mlflow import pyfunc
from mlflow.models import ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types.schema import AnyType, ColSpec, Schema

from sparkcm.api import load
from sparkcm.core.errors import OptionError
from sparkcm.core.notices import SparkcmWarning
from sparkcm.files.wheel import write_wheel
from sparkcm.learners.catalogue import extras_of
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.ml.saved_model import SavedModel, model_of
from sparkcm.pipeline.steps.example import example_row

__all__ = ["log_model"]

_TYPES = {"b": "boolean", "i": "long", "f": "double"}


def log_model(
    model: SavedModel | str | PathLike[str],
    name: str = "model",
    *,
    probabilities: bool = False,
    reasons: int = 0,
    **options: Any,
) -> ModelInfo:
    """Log a model to the active run. Its pyfunc gives the frame that `decide` gives.

    Parameters
    ----------
    model : one from `sparkcm.train` or `sparkcm.load`, or its folder
    name : of the logged model
    probabilities, reasons : as in `decide`; `model_config` overrides them when it is loaded
    options : for `mlflow.pyfunc.log_model`, such as `registered_model_name`. By default the model
        has a signature, an input example that holds no real row, and a wheel of this very build
        as its requirement.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is for `mlflow.pyfunc.load_model` and `mlflow models serve`.

    Raises
    ------
    SparkcmError
        If the model needs Spark, or cannot give the reasons that are asked for.

    Examples
    --------
    >>> logged = log_model("model", reasons=2)  # doctest: +SKIP
    >>> mlflow.pyfunc.load_model(logged.model_uri).predict(frame)  # doctest: +SKIP
    """
    saved = model if isinstance(model, SavedModel) else load(model)
    if spark_only := model_of(saved).spark_only:
        raise OptionError(f"{spark_only} needs Spark, so it is no pyfunc. Train with xgboost.")
    config = {"probabilities": probabilities, "reasons": reasons}
    _Served(saved, config).predict([])  # a mistake shows now, and not at the first request
    options = _described(saved, config) | options
    with TemporaryDirectory() as scratch:
        saved.save(folder := Path(scratch) / "model")
        if not {"pip_requirements", "conda_env"} & set(options):
            wheel = f"data/model/{write_wheel(folder).name}"  # MLflow installs from its own folder
            extras = ",".join(sorted(_extras_of(model_of(saved).scorer)))
            others = options.pop("extra_pip_requirements", None) or ()
            options["pip_requirements"] = [f"{wheel}[{extras}]" if extras else wheel, *others]
        return pyfunc.log_model(
            name=name, loader_module=__name__, data_path=str(folder), model_config=config, **options
        )


def _described(model: SavedModel, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the signature and the input example.

    Inputs have any type, since MLflow would refuse integers for doubles, and numbers as text.
    """
    example = pd.DataFrame([example_row(model_of(model))])
    with catch_warnings():
        simplefilter("ignore", SparkcmWarning)
        decided = model.decide(example, **config)
    outputs = [
        ColSpec(_TYPES.get(column.dtype.kind) or _type_of(column.iloc[0]), str(name))
        for name, column in decided.items()
    ]
    inputs = Schema([ColSpec(AnyType(), name) for name in example])
    return {"signature": ModelSignature(inputs, Schema([*outputs])), "input_example": example}


def _type_of(cell: object) -> Any:
    return "string" if cell is None or isinstance(cell, str) else AnyType()


def _extras_of(scorer: Scorer | None) -> set[str]:
    if not isinstance(scorer, PlainScorer):
        return set()
    return (
        set().union(*map(_extras_of, scorer.parts))
        if scorer.parts
        else extras_of(scorer.saved()[0]["kind"])
    )


@dataclass(frozen=True)
class _Served:
    model: SavedModel
    config: Mapping[str, Any]

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        return self.model.decide(model_input, **{**self.config, **(params or {})})


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> _Served:
    """Open the model. MLflow calls a loader module's function of this name."""
    return _Served(load(path), model_config or {})
