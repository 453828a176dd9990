"""Leaving out the columns of wide sparse data that the optimum cannot use."""

from math import inf

import numpy as np

from ..kernels import native
from ..objective import Objective
from ..passes.jobs import with_rows
from ..passes.memory import Data, Memory
from .newton import LARGEST


class Columns:
    """Data in the columns that matter, and the way there and back for a model.

    An empty column has no slope. If the loss's slope is bounded, a rare column's cannot beat L1.
    """

    def __init__(self, data: Data, objective: Objective, warm: bool) -> None:
        self.data, self.count = data, data.columns
        self.kept: np.ndarray | None = None
        if not (isinstance(data, Memory) and data.sparse and data.columns > LARGEST):
            return
        if warm and not (objective.l1 or objective.l2):
            return  # nothing pulls the start's other coefficients to zero
        steepest = objective.loss.steepest
        least = objective.l1 * data.weight / steepest if 0 < steepest < inf else 0
        if data.examples.rows.entries > min(
            (16 if least else 3) * data.columns * data.outputs, 2e9
        ):
            return  # the copy would take more time and room than the smaller models save
        rows, kept = native.compacted(data.examples, least)
        if len(kept):
            examples = with_rows(data.examples, rows, data.examples.offset)
            self.data, self.kept = Memory(examples, data.weights, data.order), kept

    def narrowed(self, model: np.ndarray) -> np.ndarray:
        return model if self.kept is None else model[np.append(self.kept, -1)]

    def widened(self, values: np.ndarray) -> np.ndarray:
        """A new array with a line for every column, and for the intercept if `values` has one."""
        if self.kept is None:
            return values.copy()
        size = len(self.kept)
        wide = np.zeros((self.count + len(values) - size, *values.shape[1:]))
        wide[self.kept], wide[self.count :] = values[:size], values[size:]
        return wide
