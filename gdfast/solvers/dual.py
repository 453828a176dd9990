"""Row-by-row passes for wide data: dual coordinate ascent, which needs no step size."""

from functools import partial
from math import inf

import numpy as np

from ..errors import NotFinite
from ..kernels import native
from ..objective import PIECEWISE, compiled
from ..passes.jobs import VALUE, one_output
from ..passes.memory import Memory
from ..passes.threads import SLICE
from .driver import Progress, Steps
from .problem import Problem

SLOPE, LANDING, CONJUGATE, ROOM, SLOTS = map(int, native.Slot)


class Dual:
    """Keeps a slope for each row; the model is their sum over the rows, divided by the ridge.

    The intercept has no ridge, and the coefficients may have too little. They borrow one, centred
    on the model after the previous epoch, which vanishes as the model settles.
    """

    def __init__(self, problem: Problem, tol: float, seed: int, shuffle: bool) -> None:
        assert isinstance(problem.data, Memory)
        self.problem, self.tol, self.seed, self.shuffle = problem, tol, seed, shuffle
        self.data, objective = problem.data.counted(), problem.objective
        self.examples = one_output(self.data.examples, problem.output)
        length = (
            native.squared_lengths(self.examples.rows, self.data.drawn(256), problem.shift) or 1.0
        )
        if not length < inf:
            raise NotFinite
        least = length / self.data.count / 20 if objective.l1 or not objective.l2 else 0
        self.ridge = max(objective.l2, least)
        self.gain = 1 / (self.ridge * problem.weight)
        self.intercept_gain = objective.intercept * self.gain * length / 10
        self.length, self.imbalance = length, 0.0
        self.state = np.zeros((self.examples.count, SLOTS))
        self.model = problem.start().flatten()
        self.free = self.model.copy() if objective.has_corners else self.model
        self.centre = np.zeros(len(self.model) - 1)
        self.threshold = objective.l1 / self.ridge

    def visit(self, start: int, stop: int, order: native.Order) -> np.ndarray:
        objective = self.problem.objective
        return native.dual_pass(
            self.examples, compiled(objective.loss), order, start, stop, self.state, self.free,
            self.model, self.gain, self.intercept_gain, self.threshold, objective.lowest, self.problem.shift,
        )  # fmt: skip

    def epoch(self, rows: Memory) -> Steps[list[float]]:
        self.seed = (self.seed + 1) % 2**64
        order = rows.order or native.Order(np.arange(rows.count), rows.count)
        if self.shuffle:
            order = native.shuffled(rows.count, 2**30, self.seed, rows.order)
        totals, stride = np.zeros(5), max(1, int(SLICE * rows.count / (8 * rows.entries + 1)))
        for start in range(0, rows.count, stride):
            totals += yield partial(self.visit, start, min(start + stride, rows.count), order)
        if totals[4] != 0:
            raise NotFinite
        return (totals / self.problem.weight).tolist()

    def recentre(self) -> None:
        objective = self.problem.objective
        self.model[-1] -= self.intercept_gain * self.problem.weight * self.imbalance
        self.free[-1] = self.model[-1]
        if self.ridge > objective.l2:
            centre = self.model[:-1] * (1 - objective.l2 / self.ridge)
            self.free[:-1] += centre - self.centre
            self.centre, free = centre, self.free[:-1]
            shrunk = free - np.clip(free, -self.threshold, self.threshold)
            self.model[:-1] = np.maximum(shrunk, objective.lowest)

    def mean(self, terms: np.ndarray) -> float:
        weights = self.examples.weights
        return float((terms if weights is None else terms * weights).sum()) / self.problem.weight

    def lower_bound(self, model: np.ndarray) -> float:
        """The dual objective at the present intercept, less what a better intercept could gain."""
        objective = self.problem.objective
        terms = self.state[:, SLOPE] * model[-1, 0] - self.state[:, CONJUGATE]
        if self.examples.offset is not None:
            terms += self.state[:, SLOPE] * self.examples.offset[:, 0]
        ridge = objective.l2 / 2 * native.inner_product(model[:-1], model[:-1])
        return self.mean(terms) - ridge - self.imbalance**2 * (self.length / objective.l2 / 2 + 100)

    def run(self) -> Steps[np.ndarray]:
        """Epochs while they pay; returns the model for another solver to finish."""
        problem, rows, gaps = self.problem, self.data, []
        exact, value = self.ridge == problem.objective.l2, inf
        while True:
            loss, gap, moves, moved, _ = yield from self.epoch(rows)
            model, done = self.model[:, None], False
            self.imbalance = problem.objective.intercept * self.mean(self.state[:, SLOPE])
            bound = self.lower_bound(model) if exact else -inf
            if problem.baseline is None:
                yield from problem.measure_baseline()
            # Gaps were met row by row, so they lag an epoch; the last ratio makes up for that.
            expected = gap * min(1, gap / gaps[-1]) ** 0.5 if gaps and gaps[-1] > 0 else gap
            value = bound + gap if exact else loss + problem.objective.penalty(model)
            if exact and expected <= self.tol * problem.scale(value):
                value = (yield from problem.evaluate(model, problem.job(model, VALUE))).objective
                done, rows = value - bound <= self.tol * problem.scale(value), self.data
            elif exact and problem.objective.loss.family == PIECEWISE and moved:
                rows = self.near_a_bend(2 * (moves / moved) ** 0.5, len(gaps))
            gaps.append(gap)
            yield Progress(model, value, 1.0, (value - bound) / problem.scale(value), done, "dual")
            if len(gaps) >= 5 and not (exact and self.pays(gaps)):
                return model
            self.recentre()

    def near_a_bend(self, reach: float, epoch: int) -> Memory:
        """The rows whose slope could change soon, with a look at all of them now and then."""
        near = self.data.own(self.state[:, ROOM]) <= reach
        if epoch % 8 == 7 or near.mean() > 0.7:
            return self.data
        return self.data.subset(np.flatnonzero(near))

    def pays(self, gaps: list[float]) -> bool:
        """Whether the gap still falls faster than descent would lower it."""
        span, rate = (40, 0.7) if self.problem.objective.loss.kinked else (4, 0.4)
        return len(gaps) <= span + 1 or min(gaps[-span:]) < rate * min(gaps[:-span])
