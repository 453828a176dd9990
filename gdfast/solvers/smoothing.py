"""Rounding off a loss's corners, less and less as the fit closes in."""

import numpy as np

from ..kernels import native
from ..objective import PIECEWISE, compiled
from ..passes.jobs import VALUE, Evaluate, one_output, without_columns
from ..passes.memory import Memory
from .problem import Point, Problem


def typical_residual(problem: Problem) -> float:
    """The size of a residual or a margin under the best constant."""
    loss, sample = problem.objective.loss, problem.data.sample
    if loss.margin:
        return 1.0
    blank = without_columns(one_output(sample.examples, problem.output))
    absolute = compiled(loss._replace(low=-1, high=1, softness=0, dead=0))
    total = native.evaluate(blank, absolute, problem.constant, VALUE, 0, sample.count, sample.order)
    return float(total[0][0]) / (sample.weight or 1) or 1.0


class Smoothing:
    """The softness of a piecewise loss, and the halo of curvature lent to rows outside its bend.

    Few rows may lie in a narrow bend. The halo keeps steps sane until enough do, and then fades.
    """

    def __init__(self, problem: Problem, warm: bool) -> None:
        self.problem, self.loss = problem, problem.objective.loss
        self.bends = self.loss.family == PIECEWISE and not self.loss.quadratic
        self.softness, self.halo, self.due = self.loss.softness, 0.0, False
        if self.bends:
            self.residual, self.halo = typical_residual(problem), 1e-3 if warm else 0.1
        self.span = self.loss.high - self.loss.low
        if self.loss.bounded and self.span:
            self.softness = max(self.softness, self.residual / self.span * (0.03 if warm else 1))

    @property
    def active(self) -> bool:
        return self.softness > self.loss.softness

    @property
    def trusted(self) -> bool:
        """Whether the halo is too faint to hide much of the gap."""
        return self.halo <= 2e-3

    def prepare(self, job: Evaluate) -> None:
        if self.bends:
            width = self.softness * self.span if self.loss.bounded and self.span else self.residual
            job.softness, job.halo = self.softness, (self.halo, width)
            job.scores = {} if self.active and isinstance(self.problem.data, Memory) else None

    def rounding(self, point: Point) -> float:
        """A gap that rounding alone can account for."""
        blur = 2e-15 * float(np.abs(point.model[-1]).max() + 1e-150)
        if self.loss.family != PIECEWISE:
            return 1e-14 * point.objective + blur**2 * (1 + point.job.loss.power)
        if self.loss.kinked:
            return 1e-12 * point.objective + 10 * blur
        return 1e-14 * point.objective + blur**2

    def plan(self, point: Point, remaining: float, gain: float, target: float) -> None:
        """Narrow the bend after the coming step, if its width is most of what is left."""
        self.due = self.active and point.slack > target / 2 and remaining < point.slack
        self.narrowing = min(0.5, max(0.2, (target / 3 / (point.slack or 1)) ** 0.5))
        if not self.due:
            self.halo /= 3

    def after_step(self, length: float) -> None:
        if self.bends and length < 0.5:
            self.halo = min(0.3, max(self.halo, 1e-4) * 3 / max(length, 0.1))
        if self.due:
            self.softness = max(self.loss.softness, self.softness * self.narrowing)
            self.halo = max(self.halo, 0.03)
        self.due = False
