"""Where a fitted linear model keeps its coefficients."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import NotFittedError, familiar
from ..inputs.examples import Encoding
from ..inputs.numbers import as_floats
from .protocol import Estimator


class Linear(Estimator):
    """After `partial_fit` the learner holds the model, and `coef_` is made when it is read."""

    _flat: ClassVar[bool] = True  # whether the coefficients of one output are a vector
    _learner: Any = None
    _single = False  # whether the first rows were float32, and so is coef_
    _encoding: Encoding
    n_features_in_: int
    feature_names_in_: np.ndarray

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
