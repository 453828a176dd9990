"""Python threads round kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import log2
from typing import Any, TypeVar

from ..kernels import native

_Result = TypeVar("_Result")
BLOCK = 80_000  # the least work, in multiplications, that is worth a block of its own
GRAIN = 600_000  # and that is worth waking a thread for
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


def start(function: Callable[..., object], *arguments: Any) -> Any:
    """A future for the call on another thread, or None once the interpreter is shutting down."""
    try:
        return pool(os.getpid()).submit(function, *arguments)
    except RuntimeError:
        return None


def run_all(tasks: Sequence[Callable[[], _Result]], n_jobs: int | None) -> list[_Result]:
    """Each task's result. The caller works too, and no task is still running on return."""
    threads = min(len(tasks), thread_count(n_jobs)) if len(tasks) > 1 else 1
    if threads == 1:
        return [task() for task in tasks]
    results: list[Any] = [None] * len(tasks)
    takers: dict[int, int] = {}

    def work(member: int) -> None:
        """Each starts on its own stretch, which its cache may still hold from the last time."""
        first = member * len(tasks) // threads
        last = (member + 1) * len(tasks) // threads
        others = [*range(last, len(tasks)), *range(first)]
        for number in (*range(first, last), *reversed(others)):
            if takers.setdefault(number, member) == member:
                results[number] = tasks[number]()

    futures = [start(work, member) for member in range(1, threads)]
    try:
        work(0)
    finally:
        takers.update(dict.fromkeys(range(len(tasks)), 0))
        for future in futures:
            if future and not future.cancel():
                future.result()
    return results


_local = threading.local()


def crew() -> native.Crew:
    """This thread's helpers for the blocks of a pass."""
    if getattr(_local, "process", None) != os.getpid():
        _local.process, _local.crew = os.getpid(), native.Crew(start)
    return _local.crew


@lru_cache(maxsize=256)
def rounds(count: int, work: float, result_size: float = 0, buffers: int = 0) -> list[list[int]]:
    """The edges of even blocks of rows, in rounds that are short and that hold little memory.

    They depend on the work alone, so the number of threads changes no sum.
    """
    most = min(max(2, (work / BLOCK) ** 0.67), work / BLOCK, work / (8 * result_size + 1))
    parts, times = 2 ** int(log2(max(1, min(most, 64)))), 1 + int(work // (4 * SLICE))
    parts = min(parts, count, max(2, int(2**23 // (result_size + 8 * buffers + 1))))
    times = min(times, count // parts)
    edges = [count * i // (parts * times) for i in range(parts * times + 1)]
    return [edges[i * parts : (i + 1) * parts + 1] for i in range(times)]
