"""Errors and warnings. Each also counts as scikit-learn's namesake once that is imported."""

import os
import sys
import warnings
from functools import cache
from typing import Any, TypeVar

_Problem = TypeVar("_Problem", bound=Exception)


class NotFittedError(ValueError, AttributeError):
    """The model is used before it is fitted."""


class InvalidParameterError(ValueError, TypeError):
    """An argument of the constructor has the wrong type or value."""


class ConvergenceWarning(UserWarning):
    """A fit ended short of the optimum, or diverged."""


class DataConversionWarning(UserWarning):
    """Input had to be reshaped."""


class NotFinite(ArithmeticError):
    """A kernel met a NaN or an infinity. Whoever holds the input works out why."""


@cache
def _joined(ours: Any, theirs: Any) -> type:
    def reduce(self: Exception) -> tuple[Any, ...]:
        return familiar, (ours, *self.args)

    return type(ours.__name__, (ours, theirs), {"__module__": __name__, "__reduce__": reduce})


def familiar(kind: type[_Problem], message: str) -> _Problem:
    """An error or warning that code written for scikit-learn catches; such code has imported it."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    ours: Any = kind
    return (_joined(ours, theirs) if theirs else kind)(message)


def warn(kind: type[Warning], message: str) -> None:
    """Warn, pointing at the user's own line."""
    frame: Any = sys._getframe()
    level, package = 1, os.path.dirname(__file__)
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(familiar(kind, message), stacklevel=level)
