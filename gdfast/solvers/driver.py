"""Runs solvers side by side, so that classes, targets and folds share each pass.

A solver is a generator. It yields a request (rows and a job) and is sent the sums; it yields a
plain function for work that is not a sum; and it yields its `Progress` after each epoch.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..passes.threads import run_all

_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[Any, Any, _Result]


class Progress(NamedTuple):
    model: np.ndarray
    objective: float
    step: float
    gap: float
    converged: bool
    solver: str


NOWHERE = Progress(np.zeros(0), np.inf, 0, np.inf, False, "")  # before any epoch


def _answers(requests: list[Any], n_jobs: int | None) -> list[Any]:
    """Requests for the same rows share a pass, and functions share the threads."""
    if len(requests) == 1 and not callable(requests[0]):
        return requests[0][0].sweep([requests[0][1]], n_jobs)
    groups: dict[Any, list[int]] = {}
    for number, request in enumerate(requests):
        groups.setdefault(None if callable(request) else request[0], []).append(number)
    answers: list[Any] = [None] * len(requests)
    for data, numbers in groups.items():
        if data is None:
            found = run_all([requests[number] for number in numbers], n_jobs)
        else:
            found = data.sweep([requests[number][1] for number in numbers], n_jobs)
        for number, answer in zip(numbers, found, strict=True):
            answers[number] = answer
    return answers


def _advance(solvers: Sequence[Steps[Any]], n_jobs: int | None) -> list[Any]:
    """Each solver's next progress, or what it returns."""
    reached: list[Any] = [None] * len(solvers)
    answers: Any = [(number, None) for number in range(len(solvers))]
    while answers:
        requests = {}
        for number, answer in answers:
            try:
                reached[number] = solvers[number].send(answer)
            except StopIteration as end:
                reached[number] = end.value
            else:
                if not isinstance(reached[number], Progress):
                    requests[number] = reached[number]
        answers = requests and zip(requests, _answers([*requests.values()], n_jobs), strict=True)
    return reached


def results(solvers: Sequence[Steps[_Result]], n_jobs: int | None) -> list[_Result]:
    """What solvers that report no progress return."""
    return _advance(solvers, n_jobs)


def in_step(solvers: list[Steps[Any]], n_jobs: int | None) -> Iterator[list[Progress]]:
    """All solvers' latest progress, epoch by epoch, until each has converged or given up."""
    latest: list[Any] = [None] * len(solvers)
    active = list(range(len(solvers)))
    while active:
        reached = zip(active, _advance([solvers[n] for n in active], n_jobs), strict=True)
        moved = {number: found for number, found in reached if isinstance(found, Progress)}
        for number, progress in moved.items():
            latest[number] = progress
        active = [number for number, progress in moved.items() if not progress.converged]
        if moved:
            yield latest


def quietly(
    solver: Steps[Any], most_epochs: int, report: Callable[[Progress], Progress] | None = None
) -> Steps[Progress]:
    """Run a solver as part of another, and return its last progress.

    Its epochs count only if there is a way to `report` them.
    """
    answer, progress, epochs = None, NOWHERE, 0
    while not (progress.converged or epochs == most_epochs):
        try:
            request = solver.send(answer)
        except StopIteration:
            break
        if isinstance(request, Progress):
            answer, progress, epochs = None, request, epochs + 1
            if report and not progress.converged:
                yield report(progress)
        else:
            answer = yield request
    return progress
