"""learning_rate="auto": which solver runs, and the outputs that they solve side by side."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from ..objective import SOFTMAX
from ..passes.memory import Data, Memory
from .constant import best_intercepts
from .descent import Descent, newton_budget
from .driver import Steps, in_step, quietly
from .dual import Dual
from .newton import Newton
from .problem import Problem, column_shift, shifted
from .settings import BATCH, STOCHASTIC, Epoch, Settings

GROWTH = 4


def problems_of(data: Data, settings: Settings, shift: np.ndarray | None) -> list[Problem]:
    """One for each output, or one for all under softmax."""
    objective = settings.objective
    constant = best_intercepts(data.targets, objective)[None]
    if objective.loss.family == SOFTMAX or data.outputs == 1:
        return [Problem(data, objective, None, shift, constant)]
    outputs = range(data.outputs)
    return [Problem(data, objective, k, shift, constant[:, k : k + 1].copy()) for k in outputs]


def parts_of(model: np.ndarray, count: int) -> list[np.ndarray]:
    """The whole model for one problem, or an output for each."""
    return [model] if count == 1 else [model[:, k : k + 1].copy() for k in range(count)]


def joined(parts: list[np.ndarray], shift: np.ndarray | None) -> np.ndarray:
    return shifted(parts[0] if len(parts) == 1 else np.hstack(parts), shift, -1)


def batch_sizes(problem: Problem, first: int | None) -> list[int]:
    """Growing batches for a start. Each is cheap beside the next, and lands near its optimum."""
    data, at_hand = problem.data, problem.data.sample.count
    if data.sample is data.targets is not data:
        return []  # no real rows are at hand
    if first is None and problem.objective.loss.quadratic:
        return []  # one step lands from anywhere
    size, sizes = first or max(2000, 20 * data.columns), []
    while size * GROWTH <= data.count and size < at_hand:
        sizes.append(size)
        size *= GROWTH
    return sizes if at_hand == data.count or not sizes else [*sizes, at_hand]


def minimise(
    problem: Problem, settings: Settings, start: np.ndarray | None, tol: float, seed: int
) -> Steps[None]:
    """The rule: stochastic fits of wide data begin with row passes, others with growing batches,
    and batch fits with neither. Descent on all the rows finishes."""
    warm, data, before = start is not None, problem.data, ""
    problem.precision = tol / 100
    model = problem.start() if start is None else start
    if not warm and settings.variant != BATCH:
        wide = Newton(problem).passes() > newton_budget(problem)
        by_rows = settings.variant == STOCHASTIC and isinstance(data, Memory)
        if wide and by_rows and problem.outputs == 1 and problem.shift is None:
            model = yield from Dual(problem, tol, seed, settings.shuffle).run()
            warm, before = True, "dual+"
        for size in [] if warm else batch_sizes(problem, settings.batch_size):
            order = data.sample.drawn(size, seed + size & 2**63 - 1)
            batch = Memory(data.sample.examples, data.sample.weights, order)
            if batch.weight:
                noise = min(0.1, model.size / size)
                solver = Descent(problem.on(batch), noise, False).run(model)
                model, before = (yield from quietly(solver, 10)).model, "growing+"
    yield from Descent(problem, tol, warm, before).run(model)


class Auto:
    def __init__(self, data: Data, settings: Settings, start: np.ndarray | None, seed: int) -> None:
        self.settings, self.shift = settings, column_shift(data, settings.objective)
        self.problems = problems_of(data, settings, self.shift)
        starts: list[np.ndarray | None] = [None] * len(self.problems)
        if start is not None:
            starts = [*parts_of(shifted(start, self.shift), len(starts))]
        assert settings.tol is not None
        self.solvers = [
            minimise(problem, settings, model, settings.tol, seed)
            for problem, model in zip(self.problems, starts, strict=True)
        ]

    def epochs(self, data: Data) -> Iterator[Epoch]:
        for latest in in_step(self.solvers, self.settings.n_jobs):
            models, values, steps, gaps, converged, names = zip(*latest, strict=True)
            model = partial(joined, models, self.shift)
            yield Epoch(model, sum(values), min(steps), all(converged), max(gaps), max(names, key=len))

    def past(self, with_hessians: bool) -> dict[str, Any]:
        """What the fit knows of its rows, for a stream to go on from."""
        data, points = self.problems[0].data, [problem.last for problem in self.problems]
        past = {"weight": data.weight, "rows": data.count, "shift": self.shift}
        hessians: list[Any] = [point and point.hessian for point in points]
        whole = all(h is not None and len(h) >= data.columns + 1 for h in hessians)
        diagonals = [point.diagonal() for point in points if point is not None]
        return past | {
            "diagonal": reduce(np.maximum, diagonals) if diagonals else None,
            "hessians": hessians if whole and with_hessians else None,
        }
