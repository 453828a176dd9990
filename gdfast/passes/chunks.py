"""Passes over rows that arrive in chunks, each read while the one before is computed on."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from ..inputs.examples import Piece, read_piece
from ..inputs.features import require_finite, require_same_columns
from ..inputs.numbers import as_array, require_rows
from ..inputs.survey import Survey
from ..objective import Loss
from .far import Far
from .jobs import Job, Sums
from .memory import Memory, add_up
from .threads import pool

Source = Callable[[], Iterable[tuple[Any, ...]]]


def slices(X: np.ndarray, *others: Any) -> Source:
    """A memory map and what goes with it, as chunks."""
    step, parts = max(1, 2**22 // X.shape[1]), []
    for name, values in zip(("y", "sample_weight", "offset"), others, strict=True):
        if values is not None and not np.isscalar(values):
            values = as_array(values, name)
            require_rows(values, name, len(X), 2)
        parts.append(values)
    return lambda: (
        tuple(part[start : start + step] if np.ndim(part) else part for part in (X, *parts))
        for start in range(0, len(X), step)
    )


@contextmanager
def named(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} (in {where})") from None


def read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The items, each fetched on another thread while the caller works on the one before."""
    workers = pool(os.getpid())
    coming = workers.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = workers.submit(next, items, None)
        yield item


class Chunks(Far):
    def __init__(self, kind: str, loss: Loss, source: Source) -> None:
        if not callable(source):
            raise TypeError("chunks must be a function that yields the pieces anew at each call")
        self.kind, self.loss, self.source = kind, loss, source
        survey = None
        for number, piece in self.read():
            with named(f"chunk {number}"):
                found = Survey.of(piece, number)
                survey = found if survey is None else survey.merged(found)
        if survey is None:
            raise ValueError("chunks() yielded no rows")
        self.survey = survey

    def checked(self) -> Iterator[tuple[int, Piece]]:
        for number, chunk in enumerate(self.source()):
            if not isinstance(chunk, tuple | list) or not 1 <= len(chunk) <= 4:
                raise TypeError(f"Chunk {number} must be (X, y) or (X, y, sample_weight)")
            X, y, *rest = (*chunk, None)[: max(len(chunk), 2)]
            if getattr(X, "shape", (1,))[:1] != (0,):  # a filter may leave a chunk empty
                with named(f"chunk {number}"):
                    piece = read_piece(self.kind, self.loss, X, y, *rest)
                yield number, piece

    def read(self) -> Iterator[tuple[int, Piece]]:
        return read_ahead(self.checked())

    def pieces(self) -> Iterator[Memory]:
        survey, count = self.survey, 0
        for number, piece in self.read():
            count += piece.rows.count
            with named(f"chunk {number}"):
                require_same_columns(*piece[:2], survey.columns, survey.names, "the first piece")
                examples = self.encoding.examples(piece)
            yield Memory(examples, piece.weights)
        if count != survey.count:
            raise ValueError(
                f"chunks() yielded {survey.count} rows at first and {count} later; every call "
                "must yield the same pieces"
            )

    def sweep(self, jobs: Sequence[Job], n_jobs: int | None) -> list[Sums]:
        results = (piece.sweep(jobs, n_jobs) for piece in self.pieces())
        return reduce(lambda totals, more: list(map(add_up, totals, more)), results)

    def require_finite(self) -> None:
        for number, piece in self.read():
            with named(f"chunk {number}"):
                require_finite(piece.rows, piece.names)
