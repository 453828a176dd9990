"""Generated problems with a linear signal and noise, in the containers that users hold."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_matrix

ROW_ENTRIES = 30


class Data(NamedTuple):
    rows: int = 50_000
    columns: int = 50
    classes: int = 0  # none for regression
    form: str = "C"  # or F, list, pandas, polars, csr, csc
    dtype: str = "float64"
    target: str = "plain"  # or strings, objects, counts
    correlation: float = 0  # between dense columns

    def __str__(self) -> str:
        words = [f"{_short(self.rows)}x{_short(self.columns)}"]
        words += [f"{self.classes}-class"] * (self.classes > 2)
        words += [word for word in self[3:6] if word not in ("C", "float64", "plain")]
        return " ".join(words + ["correlated"] * (self.correlation > 0))

    @property
    def sparse(self) -> bool:
        return self.form in ("csr", "csc")


def _short(count: int) -> str:
    if count >= 10**6:
        return f"{count / 10**6:g}M"
    return f"{count / 1000:g}k" if count >= 1000 else str(count)


def _features(data: Data, random: np.random.Generator) -> Any:
    rows, columns = data[:2]
    if not data.sparse:
        X = random.standard_normal((rows, columns))
        if data.correlation:
            X *= (1 - data.correlation) ** 0.5
            X += data.correlation**0.5 * random.standard_normal((rows, 1))
        return X
    # As in text: a few columns are common, most are rare, and rows have about unit length.
    entries = rows * ROW_ENTRIES
    indices = (columns ** random.random(entries)).astype(np.int32) - 1
    values = random.normal(0, ROW_ENTRIES**-0.5, entries)
    X = csr_matrix((values, indices, np.arange(0, entries + 1, ROW_ENTRIES)), (rows, columns))
    X.sum_duplicates()
    return X


def _target(data: Data, X: Any, random: np.random.Generator) -> np.ndarray:
    scores = X @ random.standard_normal((data.columns, max(data.classes, 1)))
    scores *= 2 / scores.std()
    if data.target == "counts":
        return random.poisson(np.exp(scores[:, 0] / 4)).astype(float)
    if not data.classes:
        return scores[:, 0] + random.standard_normal(data.rows)
    codes = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    if data.target == "plain":
        return codes
    kind = object if data.target == "objects" else str
    return np.array([f"class {code}" for code in range(data.classes)], kind)[codes]


@lru_cache(maxsize=2)
def generate(data: Data) -> tuple[Any, np.ndarray]:
    random = np.random.default_rng(0)
    X = _features(data, random)
    y = _target(data, X, random)
    X = X.astype(data.dtype, copy=False)
    if data.sparse:
        return X.asformat(data.form), y
    if data.form in ("pandas", "polars"):
        frame = pd.DataFrame if data.form == "pandas" else pl.DataFrame
        return frame({f"x{j}": column for j, column in enumerate(X.T)}), y
    return X.tolist() if data.form == "list" else np.asarray(X, order=data.form), y
