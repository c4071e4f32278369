"""Metrics of your own. The built-in ones are asked for by name, as in `metric="gmean"`."""

from sparkcm.core.metrics.custom import custom

__all__ = ["custom"]
