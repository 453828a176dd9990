"""Descent with full gradients, until an estimate or a bound of the remaining gap is small."""

from math import inf

import numpy as np

from ..errors import NotFinite
from ..kernels import native
from ..passes.memory import Memory
from .driver import Progress, Steps
from .lbfgs import LBFGS, steepest
from .line_search import best_step
from .newton import Newton
from .problem import Point, Problem
from .smoothing import Smoothing


def newton_budget(problem: Problem) -> float:
    """How many passes a Newton step may cost before any cheaper step has been tried."""
    far = not isinstance(problem.data, Memory)
    return 200 if far or problem.objective.loss.bounded else 20


class Descent:
    """Newton steps where their curvature is affordable, and L-BFGS elsewhere.

    Each L-BFGS step raises what counts as affordable, so a hard problem gets its matrix in the end.
    """

    def __init__(self, problem: Problem, tol: float, warm: bool, prefix: str = "") -> None:
        self.problem, self.tol, self.prefix = problem, tol, prefix
        self.newton, self.budget = Newton(problem), newton_budget(problem)
        affordable = problem.known is not None or self.newton.passes() <= self.budget
        self.method: Newton | LBFGS = self.newton if affordable else LBFGS(problem)
        self.smoothing = Smoothing(problem, warm)
        self.values: list[float] = []  # at the present smoothing

    def evaluate(self, model: np.ndarray, before: Point | None) -> Steps[Point]:
        problem = self.problem
        point = problem.recalled(model)
        if point is not None:
            return point
        job = problem.job(model)
        self.smoothing.prepare(job)
        self.method.prepare(job, before)
        return (yield from problem.evaluate(model, job))

    def move(self, point: Point, direction: np.ndarray, gain: float) -> Steps[tuple[Point, float]]:
        """The full step if it gains enough, and otherwise the best along the line."""
        problem, objective = self.problem, self.problem.objective
        if not (self.smoothing.active and self.method is self.newton) and not self.smoothing.due:
            trial = yield from self.evaluate(point.model + direction, point)
            gained = point.smooth_objective - trial.smooth_objective
            if gained >= 0.02 * gain - 1e-15 * point.objective:
                return trial, 1.0
        if point.job.model is not point.model and problem.known is not None:
            point.job = problem.job(point.model)
        length = yield from best_step(problem, point, direction, 1 if objective.has_corners else 8)
        self.smoothing.after_step(length)
        trial = yield from self.evaluate(point.model + length * direction, point)
        return (trial if trial.loss < inf else point), length

    def remaining(self, point: Point, gain: float) -> float:
        """An estimate of the smoothed problem's gap, or a bound where that is smaller."""
        estimate, objective = self.method.caution * gain, self.problem.objective
        if self.method is self.newton:
            return min(estimate, point.objective)
        # The gain that L-BFGS promises can be far too small, so a long stretch must agree.
        count = len(self.values)
        stretch = self.values[min(count - 10, 2 * count // 3)] - self.values[-1] if count > 10 else inf
        estimate += 2 * max(stretch, 0)
        if objective.l2:
            gradient = steepest(point, objective)
            centred = gradient[:-1] - self.method.means * gradient[-1]
            bound = native.inner_product(centred, centred) / (2 * objective.l2)
            self.bound = bound + float(gradient[-1] ** 2 @ self.method.inverse[-1])
        return min(estimate, self.bound, point.objective)

    def upgrade(self, point: Point, finished: bool) -> bool:
        """Turn to Newton steps if they have become affordable, or to confirm an estimate."""
        self.budget += 1
        if point.moments is None and self.problem.objective.has_corners:
            return False
        chosen = self.newton.working_set(point)
        if self.newton.passes(chosen) > self.budget * (10 if finished else 1):
            return False
        self.method, self.newton.chosen, self.newton.stale = self.newton, chosen, True
        return True

    def run(self, model: np.ndarray) -> Steps[None]:
        problem, smoothing, self.bound = self.problem, self.smoothing, inf
        point = yield from self.evaluate(model, None)
        if not point.loss <= 1e3 * problem.baseline + 1e-300 and model[:-1].any():
            point = yield from self.evaluate(problem.start(), None)  # the start was no help
        if point.loss == inf:
            raise NotFinite
        length, failures = None, 0
        while True:
            found = self.method.step(point)
            if found is None:
                self.method = LBFGS(problem)
                point = yield from self.evaluate(point.model, None)
                continue
            direction, gain = found
            self.values.append(point.smooth_objective)
            remaining = self.remaining(point, gain)
            scale = problem.scale(point.objective)
            target = max(self.tol * scale, smoothing.rounding(point))
            done = remaining + point.slack <= target and (smoothing.trusted or not point.slack + gain)
            if self.method is not self.newton and self.upgrade(point, done and self.bound > target):
                point = yield from self.evaluate(point.model, point)
                continue
            if done and problem.objective.has_corners and self.method is self.newton and not failures:
                done = not ((point.model + direction == 0) & (point.model != 0))[:-1].any()
            if length is not None:
                gap = (remaining + point.slack) / scale
                yield Progress(point.model, point.objective, length, gap, done, self.prefix + self.method.name)
                if failures > 3:
                    return
            smoothing.plan(point, gain if self.method is self.newton else remaining, gain, target)
            after, length = yield from self.move(point, direction, gain)
            if after.job.softness != point.job.softness:
                self.values.clear()
            elif not after.smooth_objective < point.smooth_objective:
                failures += 1
                if self.method is not self.newton:
                    self.method.pairs.clear()
            else:
                failures = 0
            self.method.learn(point, after, length, gain)
            point = after
