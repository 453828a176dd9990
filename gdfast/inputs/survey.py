"""What one look at each piece of a large data set tells: its size, its classes and a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import native
from .examples import Piece
from .features import Names, as_matrix, read_features, require_same_columns
from .labels import find_classes, merged_classes

SAMPLE_ROWS, SAMPLE_ENTRIES = 2**15, 2**20


@dataclass
class Survey:
    """Surveys of pieces merge. The sample is the rows with the lowest random keys, so it does too."""

    count: int
    columns: int
    entries: int
    weight: float
    targets: int
    sparse: bool
    single: bool
    names: Names
    classes: Any
    class_totals: Any
    sample: list[Any]  # keys, rows, y, weights and offsets

    @classmethod
    def of(cls, piece: Piece, number: int) -> "Survey":
        rows, y, classes, totals = piece.rows, piece.y, None, None
        if y.ndim == 1:
            classes, codes = find_classes(y)
            totals = np.bincount(codes.astype(np.intp), piece.weights).astype(float)
        keys = np.random.default_rng(number).random(rows.count)
        weights = np.ones(rows.count) if piece.weights is None else piece.weights
        sample = [keys, as_matrix(rows), y, weights, piece.offset]
        sizes = rows.count, rows.columns, rows.entries, piece.weight, y[0].size if y.ndim > 1 else 1
        return cls(*sizes, rows.sparse, rows.single, piece.names, classes, totals, sample).thinned()

    def thinned(self, shares: int = 1) -> "Survey":
        """With the sample cut to its limit, or to one of so many shares of a model-sized one."""
        keys = self.sample[0]
        most = min(SAMPLE_ROWS, SAMPLE_ENTRIES * self.count // (self.entries + 1) + 32, len(keys))
        most = most if shares == 1 else min(most, 1 + 2048 // shares)
        kept = np.sort(np.argpartition(keys, most - 1)[:most])
        self.sample = [None if part is None else part[kept] for part in self.sample]
        return self

    def merged(self, other: "Survey") -> "Survey":
        rows: Any = other
        require_same_columns(rows, other.names, self.columns, self.names, "the first piece")
        if other.targets != self.targets:
            raise ValueError(f"y has {self.targets} targets in one piece and {other.targets} in another")
        classes = totals = None
        if self.classes is not None:
            classes = merged_classes(self.classes, other.classes)
            totals = np.zeros(len(classes))
            for part in (self, other):
                totals[np.searchsorted(classes, part.classes)] += part.class_totals
        sample = [_stacked(*parts) for parts in zip(self.sample, other.sample, strict=True)]
        return Survey(
            self.count + other.count, self.columns, self.entries + other.entries,
            self.weight + other.weight, self.targets, self.sparse or other.sparse,
            self.single and other.single, self.names, classes, totals, sample,
        ).thinned()  # fmt: skip

    def piece(self) -> Piece:
        rows: native.Rows = read_features(self.sample[1])[0]
        return Piece(rows, self.names, *self.sample[2:])


def _stacked(first: Any, second: Any) -> Any:
    if hasattr(first, "tocsr") or hasattr(second, "tocsr"):
        from scipy.sparse import csr_matrix, vstack

        return vstack([csr_matrix(first), csr_matrix(second)], "csr")
    return None if first is None else np.concatenate([first, second])
