"""Row-by-row passes for wide data: dual coordinate ascent, which needs no step size."""

from functools import partial
from math import inf

import numpy as np

from ..errors import NotFinite
from ..kernels import native
from ..objective import PIECEWISE, Loss, compiled
from ..passes.jobs import GRADIENT, VALUE, Evaluate, one_output
from ..passes.memory import Memory
from ..passes.threads import SLICE
from .driver import Progress, Steps
from .newton import LARGEST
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
        lengths = native.squared_lengths(self.examples.rows, self.data.drawn(256), problem.shift)
        length = float(lengths.mean()) or 1.0
        typical = float(np.median(lengths)) or length
        if not length < inf:
            raise NotFinite
        least = typical / self.data.count / 2 if not objective.l2 else 0
        self.ridge = max(objective.l2, least)
        self.gain = 1 / (self.ridge * problem.weight)
        self.intercept_gain = objective.intercept * self.gain * typical / 20
        self.length, self.imbalance = length, 0.0
        if problem.row_state is None:
            problem.row_state = np.zeros((self.examples.count, SLOTS))
        self.state = problem.row_state
        self.model = problem.start().flatten()
        self.free = self.model.copy() if objective.has_corners else self.model
        self.centre = np.zeros(len(self.model) - 1)
        self.threshold = objective.l1 / self.ridge

    def visit(self, start: int, stop: int, order: native.Order) -> np.ndarray:
        objective = self.problem.objective
        rows = self.examples, compiled(objective.loss), order, start, stop, self.state
        gains = self.gain, self.intercept_gain, self.threshold, objective.lowest
        return native.dual_pass(*rows, self.free, self.model, *gains, self.problem.shift)

    def epoch(self, rows: Memory) -> Steps[list[float]]:
        self.seed = (self.seed + 1) % 2**64
        order = rows.order or native.Order(np.arange(rows.count), rows.count)
        if self.shuffle:
            order = native.permuted(rows.count, self.seed, rows.order)
        totals, stride = np.zeros(5), max(1, int(SLICE * rows.count / (8 * rows.entries + 1)))
        for start in range(0, rows.count, stride):
            totals += yield partial(self.visit, start, min(start + stride, rows.count), order)
        if totals[4] != 0:
            raise NotFinite
        return (totals / self.problem.weight).tolist()

    def recentre(self, coef: np.ndarray) -> None:
        objective = self.problem.objective
        self.model[-1] -= self.intercept_gain * self.problem.weight * self.imbalance
        self.free[-1], free = self.model[-1], self.free[:-1]
        if self.ridge > objective.l2:
            centre = coef * (1 - objective.l2 / self.ridge)
            free += centre - self.centre
            self.centre = centre
        if objective.has_corners:
            shrunk = free - np.clip(free, -self.threshold, self.threshold)
            np.maximum(shrunk, objective.lowest, out=self.model[:-1])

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

    def resume(self, start: np.ndarray) -> Steps[None]:
        """Go on from the slopes that an earlier fit left."""
        examples, size = self.examples, len(start)
        pulls = native.Examples(examples.rows, -self.state[:, SLOPE, None], examples.weights)
        job = Evaluate(Loss(softness=1), np.zeros((size, 1)), GRADIENT, None, self.problem.shift)
        _, sums = yield Memory(pulls, None, self.data.order), job
        self.free[:-1], self.free[-1] = -self.gain * sums[:-1, 0], start[-1, 0]
        self.model[-1] = self.free[-1]
        self.recentre(start[:-1, 0])
        ours, theirs = self.model[:-1], start[:-1].ravel()
        lengths = native.inner_product(ours, ours) * native.inner_product(theirs, theirs)
        if native.inner_product(ours, theirs) < 0.5 * lengths**0.5:  # they were for other rows
            self.state[:] = self.centre[:] = self.free[:-1] = self.model[:-1] = 0

    def run(self, start: np.ndarray | None) -> Steps[np.ndarray]:
        """Epochs while they pay; returns the model for another solver to finish."""
        if start is not None and self.state.any():
            yield from self.resume(start)
        problem, rows = self.problem, self.data
        gaps: list[float] = []
        exact, value = self.ridge == problem.objective.l2, inf
        while True:
            # A hard problem's few undecided rows get the work of a whole pass.
            for _ in range(min(1 + len(gaps) // 8, 10, self.data.count // max(rows.count, 1))):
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
            self.recentre(self.model[:-1])

    def near_a_bend(self, reach: float, epoch: int) -> Memory:
        """The rows whose slope could change soon, with a look at all of them now and then."""
        near = self.data.own(self.state[:, ROOM]) <= reach
        if epoch % 8 == 7 or not 0 < near.mean() < 0.7:
            return self.data
        return self.data.subset(np.flatnonzero(near))

    def pays(self, gaps: list[float]) -> bool:
        """Whether the gap still falls faster than descent would lower it."""
        if self.problem.objective.loss.kinked and self.problem.data.columns >= LARGEST:
            return True  # with no Newton steps to turn to, descent is slow on a kink
        span, rate = (40, 0.7) if self.problem.objective.loss.kinked else (4, 0.4)
        return len(gaps) <= span + 1 or min(gaps[-span:]) < rate * min(gaps[:-span])
