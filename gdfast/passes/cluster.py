"""Passes over Dask collections. Rows stay on their workers; jobs and sums are what travel."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..inputs.examples import Encoding, Piece, read_piece
from ..inputs.features import require_finite
from ..inputs.survey import Survey
from ..objective import Loss
from .chunks import named
from .far import Far
from .jobs import Job, Sums
from .memory import Memory, add_up

FAN_IN = 16


def blocks_of(collection: Any) -> list[Any]:
    """Delayed blocks of whole rows."""
    if isinstance(collection, da.Array):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        return list(collection.rechunk(whole_rows).to_delayed().ravel())
    return list(collection.to_delayed())


def row_counts(collection: Any) -> tuple[int, ...]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*map(dask.delayed(_length), blocks_of(collection)))


def _length(block: Any) -> int:
    return block.shape[0]


def beside(X: Any, values: Any, name: str) -> list[Any]:
    """Blocks of `values` that line up with those of X."""
    if values is None or np.isscalar(values):
        return [values] * len(blocks_of(X))
    if not isinstance(X, da.Array) and getattr(values, "divisions", None) == X.divisions:
        return blocks_of(values)  # columns of one frame; each block's length is checked on reading
    counts = row_counts(X)
    if not dask.is_dask_collection(values):
        values = da.from_array(np.asarray(values), (counts, *np.shape(values)[1:]))
    elif not isinstance(values, da.Array):
        values = values.to_dask_array(lengths=True)
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if len(values) != sum(counts):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {sum(counts)} rows and {name} has "
            f"{len(values)}"
        )
    return blocks_of(values.rechunk({0: counts}))


def _as_read(block: Any) -> Any:
    """Blocks of the `sparse` package become SciPy's."""
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block


def _read(kind: str, loss: Loss, number: int, X: Any, *others: Any) -> Piece | None:
    with named(f"block {number}"):
        return read_piece(kind, loss, _as_read(X), *others) if X.shape[0] else None


def _survey(piece: Piece | None, number: int, blocks: int) -> Survey | None:
    return piece and Survey.of(piece, number).thinned(blocks)


def _sums(piece: Piece | None, encoding: Encoding, jobs: Sequence[Job]) -> list[Sums] | None:
    return piece and Memory(encoding.examples(piece), piece.weights).sweep(jobs, 1)


def _add(totals: list[Sums], more: list[Sums]) -> list[Sums]:
    """Into copies: Dask may keep a task's inputs, to run it again after losing a worker."""
    return [add_up([part.copy() for part in a], b) for a, b in zip(totals, more, strict=True)]


def _combine(join: Callable[[Any, Any], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return reduce(join, present) if present else None


def _check(piece: Piece | None, number: int) -> None:
    if piece:
        with named(f"block {number}"):
            require_finite(piece.rows, piece.names)


def _reduced(join: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Joined in a fixed tree, so the result does not depend on which worker is first."""
    while len(parts) > FAN_IN:
        groups = (parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN))
        parts = [dask.delayed(_combine)(join, *group) for group in groups]
    return _combine(join, *dask.compute(*parts))


class _Sealed:
    """Keeps Dask from searching an argument for collections and rebuilding it."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments, self.__name__ = function, arguments, function.__name__

    def __call__(self, block: Any) -> Any:
        return self.function(block, *self.arguments)


class Cluster(Far):
    def __init__(self, kind: str, loss: Loss, X: Any, y: Any, weights: Any, offset: Any) -> None:
        if len(X.shape) != 2:
            raise ValueError(f"Expected a 2D array for X, got shape {X.shape}")
        others = beside(X, y, "y"), beside(X, weights, "sample_weight"), beside(X, offset, "offset")
        parts = enumerate(zip(blocks_of(X), *others, strict=True))
        self.blocks = dask.persist(*(dask.delayed(_read)(kind, loss, n, *part) for n, part in parts))
        count = len(self.blocks)
        surveys = [dask.delayed(_survey)(block, n, count) for n, block in enumerate(self.blocks)]
        self.survey = _reduced(Survey.merged, surveys)
        if self.survey is None:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")

    def sweep(self, jobs: Sequence[Job], n_jobs: int | None) -> list[Sums]:
        task = dask.delayed(_Sealed(_sums, self.encoding, jobs))
        return _reduced(_add, [task(block) for block in self.blocks])

    def require_finite(self) -> None:
        dask.compute(*(dask.delayed(_check)(block, n) for n, block in enumerate(self.blocks)))


def _predicted(X: Any, offset: Any, model: Any, method: str, empty: np.ndarray) -> np.ndarray:
    extra = {} if offset is None else {"offset": offset}
    return getattr(model, method)(_as_read(X), **extra) if X.shape[0] else empty


def map_rows(model: Any, method: str, X: Any, offset: Any) -> da.Array:
    """A lazy array of the model's results. One made-up row checks the columns, and tells the type."""
    if isinstance(X, da.Array):
        probe = np.zeros((1, *X.shape[1:]), X.dtype)
    else:
        probe = type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    empty = getattr(model, method)(probe)[:0]
    blocks = blocks_of(X)
    counts = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    shared = dask.delayed(model, traverse=False)
    parts = zip(blocks, beside(X, offset, "offset"), strict=True)
    results = [dask.delayed(_predicted)(*part, shared, method, empty) for part in parts]
    shapes = [(count, *empty.shape[1:]) for count in counts]
    return da.concatenate(
        [da.from_delayed(*pair, meta=empty) for pair in zip(results, shapes, strict=True)]
    )
