"""The best model with no coefficients: where a fit starts, and what its gain is measured from."""

import numpy as np

from ..kernels import native
from ..objective import LOGISTIC, SOFTMAX, TWEEDIE, Objective, compiled
from ..passes.jobs import one_output, without_columns
from ..passes.memory import Memory
from .driver import Steps, results
from .line_search import root_of_slope


def best_intercepts(data: Memory, objective: Objective) -> np.ndarray:
    """One for each output. Offsets are ignored under softmax, where it is only a start."""
    examples, loss = data.examples, objective.loss
    if not objective.intercept:
        return np.zeros(data.outputs)
    y, weights, offset = map(data.own, (examples.y, examples.weights, examples.offset))
    labelled = examples.first_class >= 0
    if labelled and (offset is None or loss.family == SOFTMAX):
        if data.outputs == 1:
            shares = _mean(y, weights)
        else:
            shares = np.bincount(y[:, 0].astype(np.intp), weights, data.outputs)
            shares = shares / (shares.sum() or 1)
        if loss.family in (LOGISTIC, SOFTMAX):
            logs = np.log(shares + 1e-15)
            return logs - (logs.mean() if loss.family == SOFTMAX else np.log(1 - shares + 1e-15))
        if loss.margin or loss.quadratic:
            return np.sign(2 * shares - 1) if loss.kinked else 2 * shares - 1
    if loss.family == TWEEDIE:
        if offset is None:
            return np.log(np.maximum(_mean(y, weights), 1e-100))
        top = offset.max(axis=0)
        rates = np.exp(np.clip(np.multiply.outer([1 - loss.power, 2 - loss.power], offset - top), -700, 700))
        return np.log(np.maximum(_mean(y * rates[0], weights) / _mean(rates[1], weights), 1e-100)) - top
    if labelled:
        reach = 40 + (0 if offset is None else np.abs(offset).max())
        low, high = np.full((2, data.outputs), [[-reach], [reach]])
    else:
        rest = y if offset is None else y - offset
        if loss.quadratic:
            return _mean(rest, weights)
        rest = rest if weights is None or not weights.any() else rest[weights > 0]
        low, high = rest.min(axis=0), rest.max(axis=0)
    return np.array([_search(data, objective, k, low[k], high[k]) for k in range(data.outputs)])


def _mean(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.add.reduce(values, 0) / len(values)
    return np.einsum("i,ik->k", weights, values) / (weights.sum() or 1)


def _search(data: Memory, objective: Objective, output: int, low: float, high: float) -> float:
    examples = without_columns(one_output(data.examples, output))
    scores, changes = np.full((2, data.count, 1), [[[low]], [[high - low]]])
    if examples.offset is not None:
        scores += data.own(examples.offset)
    loss = compiled(objective.loss)

    def slopes(steps: np.ndarray) -> Steps[np.ndarray]:
        yield from ()
        found = scores, changes, steps, 0, 0, data.count, data.order
        return native.slopes_along(examples, loss, *found)

    first = results([slopes(np.zeros(1))], 1)[0][0]
    if first >= 0:
        return low
    return low + (high - low) * results([root_of_slope(slopes, first, [1], 2, 1e-4)], 1)[0]
