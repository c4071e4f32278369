"""The stages' Params, with their getters and setters. They are made from the table of options."""

import re
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from textwrap import fill
from typing import Any, TypeVar

from pyspark.ml.param import Param, Params

from sparkcm.core.errors import OptionError, suggestion
from sparkcm.options.option import Entry, Option
from sparkcm.options.spec import OPTIONS, Spec, options_of, shown_default

Stage = TypeVar("Stage", bound=Params)
Kind = TypeVar("Kind", bound=type)


def set_params(stage: Params) -> dict[str, Any]:
    """Return the Params that the user has set, by name."""
    return {each.name: stage.getOrDefault(each) for each in stage.params if stage.isSet(each)}


def spec_of(stage: Params) -> Spec:
    """Return a stage's Params as options."""
    return Spec.of_params(set_params(stage), learns=stage.hasParam("learner"))


class OptionParams(Params):
    """A stage whose Params are options. Setting one to None unsets it."""

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            **{x.param: shown_default(x) for x in OPTIONS.values() if self.hasParam(x.param)}
        )

    def setParams(self: Stage, **params: Any) -> Stage:
        """Set several Params by name."""
        names = [param.name for param in self.params]
        for name in params:
            if name not in names:
                raise OptionError(
                    f"{type(self).__name__} has no Param '{name}'.{suggestion(name, names)}"
                )
        return self._set(**params)

    def _set(self: Stage, **params: Any) -> Stage:
        for name in [name for name, value in params.items() if value is None]:
            self.clear(self.getParam(name))
            del params[name]
        return Params._set(self, **params)


def with_params(entry: Entry) -> Callable[[Kind], Kind]:
    """Give a class a Param, a getter and a setter for each option of the entry point.

    If its docstring has a line `**params`, the options replace that, and become its signature.
    """

    def decorate(kind: Kind) -> Kind:
        options = options_of(entry)
        for each in options:
            _add_param(kind, each)
        if kind.__doc__ and "**params" in kind.__doc__:
            kind.__doc__ = re.sub(r"( *)\*\*params\n", partial(_described, options), kind.__doc__)
            keywords = [
                Parameter(x.param, Parameter.KEYWORD_ONLY, default=shown_default(x))
                for x in options
            ]
            kind.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
        return kind

    return decorate


def _add_param(kind: type, option: Option) -> None:
    name = option.param

    def getter(self: Params) -> Any:
        return self.getOrDefault(name)

    def setter(self: Stage, value: Any) -> Stage:
        return self._set(**{name: value})

    setattr(kind, name, Param(Params._dummy(), name, option.help, partial(_converted, option.name)))
    for verb, method in (("get", getter), ("set", setter)):
        method.__name__ = verb + name[0].upper() + name[1:]
        method.__doc__ = f"{verb.title()} `{name}`: {option.help}."
        setattr(kind, method.__name__, method)


def _converted(name: str, value: Any) -> Any:
    """Check a Param's value. This takes the option by name, so that a stage can be pickled."""
    return OPTIONS[name].type.checked(OPTIONS[name].param, value)


def _described(options: list[Option], line: re.Match[str]) -> str:
    texts = (f"{each.param} : {each.help}" for each in options)
    return "".join(
        fill(x, 100, initial_indent=line[1], subsequent_indent=line[1] * 2) + "\n" for x in texts
    )
