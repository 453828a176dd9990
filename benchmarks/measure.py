"""Time and memory of a call, and how to print them."""

import platform
import tracemalloc
from collections.abc import Callable
from math import inf
from time import perf_counter

import sklearn
from threadpoolctl import threadpool_limits

import gdfast


def seconds(call: Callable[[], object], budget: float = 0.25) -> float:
    """The best time of as many calls as start within the budget; quick ones are timed in runs."""
    best, repeats, began = inf, 1, perf_counter()
    while True:
        start = perf_counter()
        for _ in range(repeats):
            call()
        end = perf_counter()
        best = min(best, (end - start) / repeats)
        if end - began > budget:
            return best
        repeats = max(1, int(0.002 / best))


def rival_seconds(call: Callable[[], object]) -> float:
    """The better of one thread and the default: BLAS and OpenMP threads can slow a solver down."""
    with threadpool_limits(1):
        alone = seconds(call)
    return min(alone, seconds(call))


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that Python and NumPy hold for the call. Direct use of malloc is not seen."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(time: float) -> str:
    if time < 0.9995e-3:
        return f"{time * 1e6:.3g} us"
    return f"{time * 1e3:.3g} ms" if time < 0.9995 else f"{time:.3g} s"


def describe_machine() -> None:
    gdfast.show_config()
    print(f"scikit-learn {sklearn.__version__}, Python {platform.python_version()}")
    print(f"{platform.system()} on {platform.machine()}\n", flush=True)
