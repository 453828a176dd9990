"""What every fitted linear model does: hold coefficients, and turn rows into scores."""

from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..errors import NotFittedError, familiar
from ..inputs.examples import Encoding, read_offset
from ..inputs.features import Names, read_features, require_finite, require_same_columns
from ..inputs.numbers import as_floats, finite_doubles
from ..inputs.sparse import product_by_columns
from ..kernels import native
from ..passes.jobs import pass_work
from ..passes.threads import GRAIN, rounds, run_all
from .protocol import Estimator

SCORES, EXPONENTIALS, WINNERS, SIGMOIDS, CLIPPED, SHARES = map(int, native.Link)


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


class Linear(Estimator):
    """After `partial_fit` the learner holds the model, and `coef_` is made when it is read."""

    _flat: ClassVar[bool] = True  # whether the coefficients of one output are a vector
    _learner: Any = None
    _single = False  # whether the first rows were float32, and so is coef_
    _encoding: Encoding
    n_features_in_: int
    feature_names_in_: np.ndarray
    if TYPE_CHECKING:
        n_jobs: int | None

    @cached_property
    def coef_(self) -> Any:
        """The coefficients: one row for each output, or a vector for one regression target."""
        return self._published(self._latest_model())[0]

    @cached_property
    def intercept_(self) -> np.ndarray:
        """One intercept for each output."""
        return self._latest_model(np.zeros(0, np.intp))[-1]

    def _latest_model(self, columns: np.ndarray | None = None) -> np.ndarray:
        if self._learner is None:
            raise self._not_fitted()
        return self._learner.coefficients(columns)

    def _not_fitted(self) -> Exception:
        name = type(self).__name__
        return familiar(
            NotFittedError, f"This {name} instance is not fitted yet. Call 'fit' first."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None or "coef_" in vars(self)

    def _published(self, model: np.ndarray, centre: np.ndarray | None = None) -> tuple[Any, Any]:
        """A solver's model as coef_ and intercept_."""
        coef, intercept = model[:-1], model[-1].copy()
        if self._single:
            with np.errstate(over="ignore"):
                coef = coef.astype(np.float32)
            if centre is not None:  # large offsets would magnify the rounding
                intercept += np.einsum("j,jk->k", centre, model[:-1] - coef)
        return coef[:, 0] if self._flat and model.shape[1] == 1 else coef.T, intercept

    def _dense_coef(self) -> np.ndarray:
        coef = self.coef_
        if hasattr(coef, "toarray"):
            coef = coef.toarray()
            return coef[0] if self._flat and len(coef) == 1 else coef
        return as_floats(coef, "coef_")

    def _model(self) -> np.ndarray:
        """coef_ and intercept_, which users may have changed, as a solver's model."""
        coef = np.atleast_2d(self._dense_coef())
        intercept = np.broadcast_to(self.intercept_, len(coef))
        return np.ascontiguousarray(np.vstack([coef.T, intercept]), float)

    def sparsify(self) -> Self:
        """Hold `coef_` as a SciPy CSR matrix, which saves space when most of it is zero."""
        from scipy.sparse import csr_matrix

        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        self.coef_ = self._dense_coef()
        return self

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
        coef, intercept, read = own.get("coef_"), own.get("intercept_"), rows
        if type(coef) is not np.ndarray or type(intercept) is not np.ndarray:
            read, coef, intercept = self._operands(rows)
        if offset is not None:
            outputs = len(coef) if coef.ndim == 2 else 1
            offset = np.broadcast_to(
                read_offset(offset, rows.count, outputs), (rows.count, outputs)
            )
        if rows.count < 64:
            found = native.predict(read, coef, intercept, link, offset)
        else:
            found = self._apply_in_blocks(read, coef, intercept, link, offset)
        if found is None:
            require_finite(rows, names)
            raise ValueError("The scores overflow: X is too large for coef_, or that is not finite")
        return found

    def _apply_by_columns(self, X: Any, link: int) -> np.ndarray | None:
        """For a CSC matrix that suits the model; None leaves anything else to the usual way."""
        coef = vars(self).get("coef_")
        if (
            not type(X).__name__.startswith("csc_")
            or type(coef) is not np.ndarray
            or X.shape[1] != coef.shape[-1]
            or "feature_names_in_" in vars(self)
            or not X.shape[0]
        ):
            return None
        scores, blank = (
            product_by_columns(X, coef),
            np.empty((X.shape[0], 0), "f" if X.dtype == "f" else "d"),
        )
        intercept = finite_doubles(self.intercept_, "intercept_")
        return native.predict(native.dense_rows(blank), coef[..., :0], intercept, link, scores)

    def _operands(self, rows: native.Rows) -> tuple[native.Rows, np.ndarray, np.ndarray]:
        """Rows and coefficients to multiply. A few sparse rows get just the columns they use."""
        coef = vars(self).get("coef_")
        few = rows.sparse and 4 * rows.entries < rows.columns
        if few and (coef is None or hasattr(coef, "toarray")):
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

    def _apply_in_blocks(
        self, rows: native.Rows, coef: np.ndarray, intercept: np.ndarray, link: int, offset: Any
    ) -> np.ndarray | None:
        work = pass_work(rows.count, rows.entries, rows.sparse, coef.size // rows.columns) / 2
        if work < 2 * GRAIN:
            return native.predict(rows, coef, intercept, link, offset)
        out = native.blank_results(rows, coef, link)
        fill = partial(native.predict, rows, coef, intercept, link, offset, out)
        edges = rounds(rows.count, work, 2 * coef.size + GRAIN / 8)
        tasks = [partial(fill, *block) for part in edges for block in pairwise(part)]
        return None if any(part is None for part in run_all(tasks, self.n_jobs)) else out

    def _lazily(self, method: str, X: Any, offset: Any) -> Any:
        from ..passes.cluster import map_rows

        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return map_rows(copy(self).set_params(n_jobs=1), method, X, offset)
