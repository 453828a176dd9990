"""learning_rate="auto": which solver runs, and the outputs that they solve side by side."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from ..objective import PIECEWISE, SOFTMAX
from ..passes.jobs import DIAGONAL
from ..passes.memory import Data, Memory
from .constant import best_intercepts
from .descent import Descent
from .driver import Progress, Steps, in_step, quietly
from .dual import Dual
from .frame import Frame
from .interior import MIDWAY, WARM, Interior
from .problem import Point, Problem, parts_of, side_by_side
from .quadratic import newton_step
from .settings import BATCH, STOCHASTIC, Epoch, Settings
from .smoothing import broaden
from .summary import fits_a_summary
from .ties import untied

GROWTH = 4
FEW_EPOCHS = 20


def problems_of(data: Data, settings: Settings, shift: np.ndarray | None) -> list[Problem]:
    """One for each output, or one for all under softmax."""
    objective = settings.objective
    constant = best_intercepts(data.targets, objective)[None]
    if objective.loss.family == SOFTMAX or data.outputs == 1:
        return [Problem(data, objective, None, shift, constant)]
    outputs = range(data.outputs)
    return [Problem(data, objective, k, shift, constant[:, k : k + 1].copy()) for k in outputs]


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
    """The rule: interior steps where they are cheap or the problem is known to be hard. Other
    problems get cheaper steps first, until those have cost about as much as those would."""
    problem.precision, problem.ran = tol / 100, ""
    if is_small_least_squares(problem) and (end := (yield from in_one_step(problem, start))):
        yield Progress(end.model, end.objective, 1.0, 0.0, True, "newton")
    interior = Interior(problem, tol)
    batches = batch_sizes(problem, settings.batch_size) if settings.variant != BATCH else []
    if settings.most_epochs < FEW_EPOCHS or (batches and settings.batch_size):
        interior.work = inf  # its first steps gain little, and use every row
    barrier = WARM
    if not interior.leads:
        problem.allow((6 if interior.beats_newton else 25) * interior.work)
        descent = Descent(problem, tol, not interior.beats_newton)
        start, barrier = (yield from descend(descent, settings, start, batches, seed)), MIDWAY
        if problem.allowance > 0:
            return  # no step helps any more
    start = yield from interior.run(start, barrier)
    problem.allow(inf)
    yield from Descent(problem, tol).run(start, True)


def descend(
    descent: Descent, settings: Settings, start: np.ndarray | None, batches: list[int], seed: int
) -> Steps[np.ndarray]:
    """Stochastic fits of wide data begin with row passes, others with growing batches, and batch
    fits with neither. Descent on all the rows finishes."""
    warm, problem, tol = start is not None, descent.problem, descent.tol
    model = problem.start() if start is None else start
    if settings.variant == STOCHASTIC and by_rows(problem, settings, descent, warm):
        model, warm = (yield from Dual(problem, tol, seed, settings.shuffle).run(start)), True
    for size in [] if warm else batches:
        batch = problem.data.sample.batch(size, (seed + size) % 2**64)
        if batch.weight:
            start_up = Descent(problem.on(batch), min(0.1, model.size / size))
            start_up.narrow = descent.narrow
            # Few steps: more would chase rare columns that only this batch separates.
            model = (yield from quietly(start_up.run(model, False), 2 if problem.ran else 3)).model
            problem.ran = "growing"
    return model if problem.allowance <= 0 else (yield from descent.run(model, warm))


def is_small_least_squares(problem: Problem) -> bool:
    """Whether planning a descent would cost as much as solving the problem."""
    data, objective = problem.data, problem.objective
    small = (data.count + data.columns) * data.columns**2 < 1e7
    return small and objective.loss.quadratic and not objective.has_corners


def in_one_step(problem: Problem, start: np.ndarray | None) -> Steps[Point | None]:
    """The minimum of a quadratic, unless rounding leaves a doubt."""
    model = problem.start() if start is None else start
    job = problem.job(model)
    job.share = 1
    point = problem.recalled(model) or (yield from problem.evaluate(model, job))
    if point.hessian is None:
        return None
    found = newton_step(point.hessian, point.gradient, model, problem.objective, point.loss)
    return problem.recalled(model + found.step) if found.definite else None


def by_rows(problem: Problem, settings: Settings, descent: Descent, warm: bool) -> bool:
    """Whether dual passes can run, and win."""
    data, kinked = problem.data, problem.objective.loss.kinked
    if descent.narrow or problem.outputs > 1 or not isinstance(data, Memory):
        return False
    if (
        warm
        and problem.row_state is None
        and not (kinked and problem.objective.l2 and settings.most_epochs >= FEW_EPOCHS)
    ):
        return False  # they cannot start from coefficients, and only under a kink win even so
    if settings.most_epochs < FEW_EPOCHS:
        return True
    wide = data.columns >= data.count and problem.objective.loss.family == PIECEWISE
    return not descent.few_rows and (data.sparse or (wide and problem.objective.l2 > 0))


class Auto:
    def __init__(
        self,
        data: Data,
        settings: Settings,
        start: np.ndarray | None,
        seed: int,
        row_states: Sequence[Any] = (),
    ) -> None:
        self.settings, self.dense = settings, not data.sparse
        self.frame = frame = Frame(data, settings.objective, start is not None)
        self.shift = None if frame.offsets is None else frame.widened(frame.offsets)
        self.problems = problems_of(frame.data, settings, frame.shift)
        whole = isinstance(data, Memory) and data.counted().order is None
        for problem, state in zip(self.problems, row_states if whole else (), strict=False):
            if state is not None and len(state) == data.count:
                problem.row_state = state.copy()
        starts: list[np.ndarray | None] = [None] * len(self.problems)
        if start is not None:
            starts = [*parts_of(frame.inward(start), len(starts))]
        assert settings.tol is not None
        self.tol, self.seed = settings.tol, seed
        self.solvers = [
            self.solve(problem, self.tol, model)
            for problem, model in zip(self.problems, starts, strict=True)
        ]

    def solve(self, problem: Problem, tol: float, start: np.ndarray | None = None) -> Steps[None]:
        return minimise(problem, self.settings, start, tol, self.seed)

    def joined(self, parts: list[np.ndarray]) -> np.ndarray:
        return self.frame.outward(side_by_side(parts))

    def epochs(self, data: Data, watched: bool) -> Iterator[Epoch]:
        for latest in in_step(self.solvers, self.settings.n_jobs):
            if all(progress.converged for progress in latest):
                latest = untied(self.problems, latest, self.solve, self.tol, self.settings.n_jobs)
            models, values, steps, gaps, converged, names = zip(*latest, strict=True)
            model = partial(self.joined, [*models])
            yield Epoch(
                model, sum(values), min(steps), all(converged), max(gaps), max(names, key=len)
            )

    def past(self, model: np.ndarray) -> dict[str, Any]:
        """What the fit knows of its rows, for a stream to go on from: its curvature matrices if
        the stream keeps such things, and otherwise each column's own curvature."""
        data, objective = self.frame.data, self.settings.objective
        past = {"weight": data.weight, "rows": data.count, "shift": self.shift}
        hessians = [problem.hessian_seen for problem in self.problems]
        formed = all(hessian is not None for hessian in hessians)
        if formed and fits_a_summary(self.frame.columns, data.outputs, objective):
            return past | {"hessians": hessians, "diagonal": None}
        first, second = self.moments(model)
        if self.dense and objective.intercept and first[-1] > 0:  # streams centre dense rows
            means = first[:-1] / first[-1]
            second[:-1] = np.maximum(second[:-1] - means * first[:-1], 0)
            past["shift"] = means if self.shift is None else self.shift + means
        return past | {"hessians": None, "diagonal": self.frame.widened(np.fmin(second, 1e100))}

    def moments(self, model: np.ndarray) -> np.ndarray:
        """Each column's first and second under the curvature, on a sample, for one problem."""
        problem = self.problems[0]
        part = problem.data.sample.batch(256 + problem.data.sample.count // 32)
        job = problem.job(self.frame.inward(model[:, : problem.outputs].copy()), DIAGONAL)
        broaden(job, problem)
        sums = part.sweep([job], self.settings.n_jobs)[0][1].reshape(3, *job.model.shape)
        return sums[1:].sum(axis=2) / (problem.outputs * part.weight or 1)
