"""Problems with few rows: whole Newton steps in the kernel, with a barrier at each corner."""

from math import inf

import numpy as np

from ..kernels import native
from ..objective import compiled
from ..passes.jobs import gram_work, one_output, pass_work
from ..passes.memory import Memory
from ..passes.threads import GRAIN
from .driver import Progress, Steps
from .newton import LARGEST, MOST_ENTRIES
from .problem import Problem

MOST_STEPS = 80
# The barrier's first height, as a multiple of the objective: from the constant, from where another
# solver has left off, and from the optimum of a like problem.
COLD, MIDWAY, WARM = 6, 0.3, 0.03


def step_work(problem: Problem, wide: bool) -> float:
    """With a matrix over the rows, or over the columns; infinite if that cannot be done."""
    data, objective = problem.data, problem.objective
    size, lines = (data.count, data.columns) if wide else (data.columns, data.count)
    held = (size**2 + 15 * (size + lines)) * data.outputs
    if size > LARGEST or held > MOST_ENTRIES or (wide and not (objective.l1 or objective.l2)):
        return inf
    gram = gram_work(lines, data.entries, data.sparse, size, 1)
    gram /= 10 if wide and not objective.has_corners else 1  # then it is formed just once
    passes = (6 if wide else 4) * pass_work(lines, data.entries, data.sparse, 1)
    return gram + size**3 / 30 + passes + 200 * data.count


class Interior:
    """An interior-point method. Each step costs a full matrix, over the columns or the rows,
    but their number hardly depends on how hard the problem is."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol, data = problem, tol, problem.data
        self.wide = data.columns > data.count and bool(problem.objective.l1 or problem.objective.l2)
        suitable = isinstance(data, Memory) and problem.outputs == 1
        self.work = step_work(problem, self.wide) if suitable else inf

    @property
    def beats_newton(self) -> bool:
        """Whether so few rows lie in a bend that rounding it off would take many more steps."""
        data, objective = self.problem.data, self.problem.objective
        loss = objective.loss
        rows_per_column = 4 if not loss.kinked else 45 if objective.has_corners else 30
        return self.work < inf and loss.bends and data.count < rows_per_column * data.columns

    @property
    def leads(self) -> bool:
        """Whether it is too cheap, or too likely to be needed, for others to be worth a try."""
        data, objective = self.problem.data, self.problem.objective
        if objective.loss.quadratic and data.count > 2 * data.columns:
            return False  # one matrix serves every step of descent
        if self.work < (1.4e6 if objective.loss.kinked else 1e6):
            return True
        if data.sparse and objective.l2:
            return False  # sparse rows are close to orthogonal, which suits dual passes
        return self.beats_newton and self.work < (1e8 if self.wide and objective.l1 else 7e6)

    def run(self, start: np.ndarray | None, barrier: float) -> Steps[np.ndarray]:
        """Returns the best model so far if rounding defeats it, for another solver to finish."""
        problem = self.problem
        if start is not None and problem.baseline is None:
            yield from problem.measure_baseline()
        self.best, self.least = problem.start() if start is None else start, inf
        yield from self.steps(self.wide, start, barrier)
        if self.wide and step_work(problem, False) < inf:
            # Columns of very different scales swamp a matrix over the rows, but not their own.
            yield from self.steps(False, None, COLD)
        return self.best

    def kernel(self, wide: bool, model: np.ndarray, barrier: float) -> native.Interior:
        problem, objective = self.problem, self.problem.objective
        data = problem.data.sample.counted()
        system = (
            native.WideSystem(data.transposed(problem.shift), objective.intercept)
            if wide
            else native.System(data.examples.rows, data.order, problem.shift, objective.intercept)
        )
        examples = one_output(data.examples, problem.output)
        loss = examples, data.order, problem.shift, compiled(objective.loss), problem.weight
        penalty = objective.l1, objective.l2, objective.lowest
        return native.Interior(system, *loss, *penalty, model, barrier)

    def steps(self, wide: bool, start: np.ndarray | None, barrier: float) -> Steps[None]:
        problem, objective = self.problem, self.problem.objective
        kernel = None if start is None else self.kernel(wide, start, barrier)
        if not (kernel and kernel.value <= 2 * (problem.baseline or 0)):  # or the start is no help
            kernel = self.kernel(wide, problem.start(), COLD)
            if 0 < kernel.value < inf:
                problem.baseline = kernel.value
        if not 0 < kernel.value < inf:
            return
        assert problem.baseline is not None
        # Which coefficients are zero shows only near the end.
        tol = self.tol / (100 if objective.has_corners and not objective.loss.kinked else 1)
        rounding, stalls = 1e-12 if objective.loss.kinked else 1e-14, 0
        for step in range(MOST_STEPS):
            length = kernel.length
            model = (yield kernel.step) if self.work > GRAIN else kernel.step()
            value, floor = kernel.value, kernel.floor
            stalls += kernel.length < 1e-3
            sound = value < 1e3 * problem.baseline and abs(floor) < inf and stalls < 4
            if not (sound and (kernel.definite or step)):
                return
            if value < self.least:
                self.best, self.least = model, value
            left, scale = min(abs(value - floor), value), problem.scale(value)
            done = left <= max(tol * scale, rounding * value) and not kernel.provisional
            if done:
                problem.hessian_seen = kernel.system.curvature()
                if value >= problem.baseline:
                    model, value = problem.start(), problem.baseline
            if done or step:
                name = problem.run_by("interior")
                yield Progress(model, value, length or 1.0, left / scale, done, name)
