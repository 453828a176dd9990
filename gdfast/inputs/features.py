"""X, as rows that kernels can read."""

from typing import Any

import numpy as np

from ..errors import warn
from ..kernels import native
from .numbers import as_floats, not_finite, place

Names = np.ndarray | None
MOST_COLUMNS = 2**31 - 1


def read_features(X: Any, name: str = "X") -> tuple[native.Rows, Names]:
    """The rows of X and its column names. Kernels prove the values finite as they read them."""
    rows, names = native.dense_rows(X), None
    if rows is None and hasattr(X, "tocsr"):
        rows = _sparse(X, name)
    elif rows is None:
        labels = None
        if hasattr(X, "columns") and hasattr(X, "to_numpy"):
            labels = np.asarray(X.columns, object)
            names, X = _names(labels, name), _frame_values(X, name)
            if hasattr(X, "tocsr"):
                return _sparse(X, name), names
        array = as_floats(X, name, labels)
        _require_matrix(array.shape, name)
        rows = native.dense_rows(array)
        assert rows is not None
    if not rows.count or not 0 < rows.columns <= MOST_COLUMNS:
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
        raise ValueError(f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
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


def _frame_values(frame: Any, name: str) -> Any:
    if hasattr(frame, "schema"):  # polars would turn a date into a number
        for label, dtype in frame.schema.items():
            if dtype.is_temporal():
                raise ValueError(f"{name} must hold numbers, but column {label!r} is {dtype}")
        return frame.to_numpy()
    if len(frame) > 16:  # looking at the types costs more than converting a few rows
        dtypes = set(frame.dtypes)
        if all(hasattr(dtype, "fill_value") and dtype.fill_value == 0 for dtype in dtypes):
            return frame.sparse.to_coo()
        plain = len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype)
        if not plain and all(dtype.kind in "biuf" for dtype in dtypes):  # or it makes objects
            return frame.to_numpy(np.float64, na_value=np.nan)
    return frame.to_numpy()


def _compressed(X: Any, name: str, width: int, count: int) -> native.Rows:
    """Check the parts of a CSR matrix, or of a CSC matrix as its transpose."""
    values = np.ascontiguousarray(as_floats(X.data, name))
    indices, starts = np.asarray(X.indices), np.asarray(X.indptr)
    if not (
        values.ndim == indices.ndim == starts.ndim == 1
        and len(starts) == count + 1
        and indices.dtype.kind in "iu"
        and starts.dtype.kind in "iu"
        and starts[0] == 0
    ):
        raise ValueError(f"{name} is a malformed sparse matrix: its parts do not fit its shape")
    kind = np.int32 if indices.dtype == starts.dtype == np.int32 else np.int64
    indices, starts = np.require(indices, kind, "CA"), np.require(starts, kind, "CA")
    rows = native.sparse_rows(values, indices, starts, width)
    if rows is not None:
        return rows
    line, other = ("row", "column") if X.format == "csr" else ("column", "row")
    broken = (starts[1:] < starts[:-1]) | (starts[1:] > min(len(values), len(indices)))
    if broken.any():
        raise ValueError(f"{name}.indptr is out of order or range at {line} {broken.argmax()}")
    at = ((indices < 0) | (indices >= width)).argmax()
    where = np.searchsorted(starts, at, "right") - 1
    raise ValueError(f"{name} has {other} index {indices[at]} out of range in {line} {where}")


def _sparse(X: Any, name: str) -> native.Rows:
    _require_matrix(X.shape, name)
    count, columns = X.shape
    if X.format != "csr":  # SciPy's conversions trust the indices too
        if X.format == "csc":
            rows = _compressed(X, name, count, columns)
            X = as_scipy(rows).T
        try:
            if X.format == "bsr":
                X = X.copy()
                X.check_format()
            elif X.format == "coo":
                X = type(X)((as_floats(X.data, name), (X.row, X.col)), shape=X.shape)
            X = X.tocsr()
        except ValueError as error:
            raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None
    rows = _compressed(X, name, columns, count)
    if not rows.ordered and native.repeats_a_column(rows):
        X = as_scipy(rows).copy()
        X.sum_duplicates()
        rows = _compressed(X, name, columns, count)
    return rows


def as_scipy(rows: native.Rows) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix((rows.values, rows.indices, rows.starts), (rows.count, rows.columns))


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
