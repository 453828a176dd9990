"""Turning rows into scores, labels and probabilities."""

from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inputs.examples import read_offset
from ..inputs.features import Names, read_features, require_finite, require_same_columns
from ..inputs.numbers import finite_doubles
from ..inputs.sparse import product_by_columns
from ..kernels import native
from ..passes.jobs import pass_work
from ..passes.threads import GRAIN, crew, rounds, thread_count
from .linear import Linear

SCORES, EXPONENTIALS, WINNERS, SIGMOIDS, CLIPPED, SHARES = map(int, native.Link)


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


class Predicting(Linear):
    if TYPE_CHECKING:
        n_jobs: int | None

    def _check_columns(self, rows: native.Rows, names: Names, name: str = "X") -> None:
        # a model whose coef_ was set by hand knows no more than that; an unfitted one raises
        columns = getattr(self, "n_features_in_", None) or np.shape(self.coef_)[-1]
        known = getattr(self, "feature_names_in_", None)
        require_same_columns(rows, names, columns, known, type(self).__name__, name)

    def _apply(self, X: Any, link: int, offset: Any) -> np.ndarray:
        """The kernel's results for X."""
        rows, own, names = native.dense_rows(X), self.__dict__, None
        if (
            rows is None
            or rows.columns != own.get("n_features_in_")
            or "feature_names_in_" in own
            or not rows.count
        ):
            if offset is None and (found := self._apply_by_columns(X, link)) is not None:
                return found
            rows, names = read_features(X)
            self._check_columns(rows, names)
        coef: Any = own.get("coef_")
        intercept: Any = own.get("intercept_")
        read = rows
        if not native.is_model(coef, intercept):
            read, coef, intercept = self._operands(rows)
        if offset is not None:
            outputs = len(coef) if coef.ndim == 2 else 1
            offset = np.broadcast_to(
                read_offset(offset, rows.count, outputs), (rows.count, outputs)
            )
        blocks = () if rows.count < 64 else self._blocks(read, coef.size // read.columns)
        found = native.predict(read, coef, intercept, link, offset, *blocks)
        if found is None:
            require_finite(rows, names)
            raise ValueError("The scores overflow: X is too large for coef_, or that is not finite")
        return found

    def _apply_by_columns(self, X: Any, link: int) -> np.ndarray | None:
        """For a CSC matrix that suits the model; None leaves anything else to the usual way."""
        coef: Any = vars(self).get("coef_")
        intercept: Any = vars(self).get("intercept_")
        if (
            not type(X).__name__.startswith("csc_")
            or not native.is_model(coef, intercept)
            or X.shape[1] != coef.shape[-1]
            or "feature_names_in_" in vars(self)
            or not X.shape[0]
        ):
            return None
        scores, blank = (
            product_by_columns(X, coef),
            np.empty((X.shape[0], 0), "f" if X.dtype == "f" else "d"),
        )
        return native.predict(native.dense_rows(blank), coef[..., :0], intercept, link, scores)

    def _operands(self, rows: native.Rows) -> tuple[native.Rows, np.ndarray, np.ndarray]:
        """Rows and coefficients to multiply. A few sparse rows get just the columns they use."""
        coef = vars(self).get("coef_")
        if rows.skips_most_columns and (coef is None or hasattr(coef, "toarray")):
            assert rows.indices is not None and rows.starts is not None
            used = (
                rows.indices[: rows.entries].astype(np.intp)
                if rows.entries
                else np.zeros(1, np.intp)
            )
            places = np.arange(rows.entries, dtype=rows.starts.dtype)
            compact: Any = native.sparse_rows(rows.values, places, rows.starts, len(used))
            if coef is not None:
                return compact, coef[:, used].toarray(), np.atleast_1d(self.intercept_)
            coef, intercept = self._published(self._learner.coefficients(used))
            return compact, coef, np.atleast_1d(vars(self).get("intercept_", intercept))
        if coef is None and "intercept_" not in vars(self):
            return rows, *self._published(self._latest_model())
        return rows, self._dense_coef(), finite_doubles(self.intercept_, "intercept_")

    def _blocks(self, rows: native.Rows, outputs: int) -> tuple[Any, ...]:
        """How threads share the rows, if that is worth waking them for."""
        work = pass_work(rows.count, rows.entries, rows.sparse, outputs) / 2
        if work < GRAIN:
            return ()
        return rounds(rows.count, work, GRAIN / 64, rows.scratch), crew(), thread_count(self.n_jobs)

    def _lazily(self, method: str, X: Any, offset: Any) -> Any:
        from ..passes.cluster import map_rows

        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return map_rows(copy(self).set_params(n_jobs=1), method, X, offset)
