"""Python threads round kernels that release the GIL."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

_Result = TypeVar("_Result")
GRAIN = 600_000  # the least work, in multiplications, that is worth handing to another thread
SLICE = 100_000_000  # the most work between two chances to answer Ctrl-C


def thread_count(n_jobs: int | None) -> int:
    """By default the cores that this process may use, capped by OMP_NUM_THREADS."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(cap))) if cap.isdecimal() else cores


@cache
def pool(process: int) -> Any:
    """One for each process, since a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(256, "gdfast")


def run_all(tasks: Sequence[Callable[[], _Result]], n_jobs: int | None) -> list[_Result]:
    """Each task's result. The caller works too, and no task is still running on return."""
    helpers = min(len(tasks), thread_count(n_jobs)) - 1 if len(tasks) > 1 else 0
    if not helpers:
        return [task() for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = list(range(len(tasks)))[::-1]

    def work() -> None:
        while True:
            try:
                number = waiting.pop()
            except IndexError:
                return
            results[number] = tasks[number]()

    futures = [pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        waiting.clear()
        for future in futures:
            if not future.cancel():
                future.result()
    return results


def blocks(count: int, work: float, result_size: float = 0) -> list[tuple[int, int]]:
    """Even blocks of rows. They depend on the work alone, so the thread count changes no sum."""
    if work < 2 * GRAIN:
        return [(0, count)]
    worthwhile = max(1, min(work // GRAIN, work // (8 * result_size + 1)))
    parts = 2 ** int(min(worthwhile, max(2, (work / GRAIN) ** 0.5), 64)).bit_length() // 2
    parts = min(count, max(parts, int(work // SLICE)))
    return [(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
