"""Scores that still rank the rows when the hinge loss is lowest with no coefficients at all.

That happens to a rare class that overlaps the others. The exact optimum would tie every row, and
every such class, so a trace of the squared hinge's model is added, at a small part of `tol`.
"""

from collections.abc import Callable

import numpy as np

from ..objective import named_loss
from ..passes.jobs import VALUE
from .driver import Progress, Steps, quietly, results
from .problem import Problem

Solve = Callable[[Problem, float], Steps[None]]


def untied(
    problems: list[Problem], ends: list[Progress], solve: Solve, tol: float, n_jobs: int | None
) -> list[Progress]:
    objective = problems[0].objective
    hinge = objective.loss.margin and objective.loss.kinked
    if not hinge or objective.l1 or all(end.model[:-1].any() for end in ends):
        return ends  # under L1, exact zeros are the point
    pairs = list(zip(problems, ends, strict=True))
    scale = sum(problem.scale(end.objective) for problem, end in pairs)
    trace = min(tol, 1e-3) / 4 * scale / (sum(end.objective for end in ends) or 1)

    def untie(problem: Problem, end: Progress) -> Steps[Progress]:
        if end.model[:-1].any():
            return end
        squared = objective._replace(loss=named_loss("squared_hinge"))
        smooth = Problem(problem.data, squared, problem.output, problem.shift, problem.constant)
        found: np.ndarray = (yield from quietly(solve(smooth, 1e-2), 30)).model
        model = end.model + trace * (found - end.model)
        point = yield from problem.evaluate(model, problem.job(model, VALUE))
        return end._replace(model=model, objective=point.objective)

    return results([untie(*pair) for pair in pairs], n_jobs)
