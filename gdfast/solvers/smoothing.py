"""Rounding off a loss's corners, less and less as the fit closes in."""

from ..passes.jobs import LOSS, Baseline, Evaluate
from ..passes.memory import Memory
from .problem import Point, Problem

NARROW = 0.2  # the most that the bend narrows by in one step
FAINT = 1e-14  # a halo that hides nothing


def typical_residual(problem: Problem) -> float:
    """The size of a residual or a margin under the best constant."""
    loss, rows = problem.objective.loss, problem.data.targets
    if loss.margin:
        return 1.0
    absolute = loss._replace(low=-1, high=1, softness=0, dead=0)
    totals, _ = rows.sweep([Baseline(absolute, problem.constant, problem.output)], 1)[0]
    return float(totals[LOSS]) / (rows.weight or 1) or 1.0


def broaden(job: Evaluate, problem: Problem) -> None:
    """Give every row of a piecewise loss some curvature, for a rough measure of the columns."""
    loss = problem.objective.loss
    if loss.bends:
        residual = typical_residual(problem)
        job.softness, job.halo = residual / (loss.high - loss.low or 1), (1, residual)


class Smoothing:
    """The softness of a piecewise loss, and the halo of curvature lent to rows outside its bend.

    Few rows may lie in a narrow bend. As in an interior-point method, a row at distance r from it
    gets a curvature of about gap / r^2. The halo is taken away to check that a fit has finished.
    """

    def __init__(self, problem: Problem, warm: bool) -> None:
        self.problem, self.loss = problem, problem.objective.loss
        self.bends = self.loss.bends
        self.softness, self.halo, self.narrowing = self.loss.softness, 0.0, 1.0
        self.caution, self.gap, self.close = 1.0, 0.0, False
        if self.bends:
            self.residual, self.halo = typical_residual(problem), 1e-3 if warm else 0.1
        self.span = self.loss.high - self.loss.low
        if self.loss.bounded and self.span:
            self.softness = max(self.softness, self.residual / self.span * (0.03 if warm else 1))

    @property
    def active(self) -> bool:
        return self.softness > self.loss.softness

    @property
    def width(self) -> float:
        return self.softness * self.span if self.loss.bounded and self.span else self.residual

    def prepare(self, job: Evaluate) -> None:
        if self.bends:
            job.softness, job.halo = self.softness, (self.halo, self.width)
            job.keeps_scores = self.active and isinstance(self.problem.data, Memory)

    def rounding(self, point: Point) -> float:
        """A gap that rounding alone can account for."""
        blur = 2e-15 * (max(map(abs, point.model[-1].tolist())) + 1e-150)
        if self.loss.kinked:
            return 1e-12 * point.objective + 10 * blur
        return 1e-14 * point.objective + blur * blur

    def plan(self, point: Point, remaining: float, target: float) -> None:
        """Narrow the bend after the coming step, if its width is most of what is left."""
        self.narrowing = 1.0
        if not self.bends:
            return
        was_faint = point.job.halo[0] <= FAINT
        self.gap = point.slack + min(remaining, 3 * self.gap if was_faint else point.objective)
        if (
            self.active
            and point.slack > 0.7 * target
            and remaining * max(1, self.caution) < point.slack
        ):
            self.narrowing = min(0.5, max(NARROW, (target / 3 / point.slack) ** 0.5))
        self.close = self.narrowing == 1 and remaining + point.slack < target * (
            1 if self.active else 100
        )
        self.set_halo()

    def set_halo(self) -> None:
        height = self.caution * self.gap / self.width * (self.softness / self.width)
        self.halo = FAINT if self.close else min(0.3, max(2 * FAINT, height))

    def after_step(self, length: float) -> None:
        if self.bends:
            self.softness = max(self.loss.softness, self.softness * self.narrowing)
            self.caution = min(100, max(0.01, self.caution / min(2, max(1.3 * length, 0.3))))
            self.close &= length > 0.3
            self.set_halo()
