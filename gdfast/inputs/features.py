"""X, as rows that kernels can read."""

from typing import Any

import numpy as np

from ..errors import warn
from ..kernels import native
from .numbers import as_floats, is_missing, not_finite, place
from .sparse import as_scipy, read_sparse

Names = np.ndarray | None
MOST_COLUMNS = 2**31 - 1


def read_features(X: Any, name: str = "X") -> tuple[native.Rows, Names]:
    """The rows of X and its column names. Kernels prove the values finite as they read them."""
    rows, names = native.dense_rows(X), None
    if rows is None:
        labels = None
        # Ask the type, because a frame also answers to the names of its columns.
        if hasattr(type(X), "collect"):
            raise TypeError(f"{name} is a lazy frame; call its collect() first")
        if hasattr(type(X), "columns") and hasattr(type(X), "to_numpy"):
            labels = np.asarray(X.columns, object)
            names = _names(labels, name)
            X = _polars_values(X, name) if hasattr(type(X), "schema") else _pandas_values(X)
        if hasattr(type(X), "tocsr"):
            _require_matrix(X.shape, name)
            return read_sparse(X, name), names
        array = as_floats(X, name, labels)
        _require_matrix(array.shape, name)
        rows = native.dense_rows(array)
        assert rows is not None
    elif not rows.count or not 0 < rows.columns <= MOST_COLUMNS:
        _require_matrix((rows.count, rows.columns), name)
    return rows, names


def _require_matrix(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got shape {shape}. Reshape your data with "
            "reshape(-1, 1) if it has a single feature, or reshape(1, -1) if it is a single row."
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[1] > MOST_COLUMNS:
        raise ValueError(f"{name} has {shape[1]} columns; the limit is {MOST_COLUMNS}")


def _names(labels: np.ndarray, name: str) -> Names:
    texts = sum(isinstance(label, str) for label in labels)
    if 0 < texts < len(labels):
        raise TypeError(f"The column names of {name} must be all strings, or none")
    if texts and len(set(labels)) < texts:
        names, counts = np.unique(labels, return_counts=True)
        raise ValueError(f"{name} repeats the column names {names[counts > 1].tolist()}")
    return labels.copy() if texts else None


def _polars_values(frame: Any, name: str) -> np.ndarray:
    """polars would turn a date into a number, and a nested column into several."""
    for column, dtype in enumerate(frame.dtypes):
        if not dtype.is_numeric() and dtype.to_python() is not bool:
            label = frame.columns[column]
            raise ValueError(f"{name} must hold numbers, but column {label!r} is {dtype}")
    return frame.to_numpy()


def _pandas_values(frame: Any) -> Any:
    if len(frame) > 16:  # looking at the types costs more than converting a few rows
        dtypes = set(frame.dtypes)
        fills = [getattr(dtype, "fill_value", None) for dtype in dtypes]
        if fills and not any(is_missing(fill) or fill != 0 for fill in fills):
            return frame.sparse.to_coo()
        plain = len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype)
        if not plain and all(dtype.kind in "biuf" for dtype in dtypes):  # or it makes objects
            return frame.to_numpy(np.float64, na_value=np.nan)
    return frame.to_numpy()


def as_matrix(rows: native.Rows) -> Any:
    return as_scipy(rows) if rows.sparse else rows.values


def require_finite(rows: native.Rows, names: Names = None, name: str = "X") -> None:
    """Raise for the first NaN or infinity, looking at a bounded piece at a time."""
    values = rows.values[: rows.entries, None] if rows.sparse else rows.values
    step = max(1, 2**20 // values.shape[1])
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            value = values[row, column]
            if rows.sparse:
                row, column = np.searchsorted(rows.starts, row, "right") - 1, rows.indices[row]
            raise not_finite(name, value, place((row, column), names))


def require_same_columns(
    rows: native.Rows, names: Names, columns: int, known: Names, model: str, name: str = "X"
) -> None:
    if names is not None and known is not None:
        if names.tolist() != known.tolist():
            raise ValueError(_difference(names.tolist(), known.tolist()))
    elif names is not None:
        warn(UserWarning, f"{name} has feature names, but {model} was fitted without feature names")
    elif known is not None:
        lack = f"{name} does not have valid feature names"
        warn(UserWarning, f"{lack}, but {model} was fitted with feature names")
    if rows.columns != columns:
        raise ValueError(
            f"{name} has {rows.columns} features, but {model} is expecting {columns} features "
            "as input."
        )


def _difference(names: list[str], known: list[str]) -> str:
    def listed(title: str, found: list[str]) -> str:
        shown = found[:5] + ["..."] * (len(found) > 5)
        return title + "\n" + "".join(f"- {name}\n" for name in shown) if found else ""

    unseen, missing = sorted(set(names) - set(known)), sorted(set(known) - set(names))
    moved = [name for name, old in zip(names, known, strict=False) if name != old]
    return "The feature names should match those that were passed during fit.\n" + (
        listed("Feature names unseen at fit time:", unseen)
        + listed("Feature names seen at fit time, yet now missing:", missing)
        or listed("Feature names must be in the same order as they were in fit.", moved)
    )
