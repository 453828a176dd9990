"""The constructor arguments, and the `fit`, that regressors and classifiers share."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from .fitting import Penalty, Seed
from .stored import Stored
from .training import Callback, Extras


@dataclass(init=False, eq=False, repr=False, kw_only=True, match_args=False)
class Supervised(Stored):
    loss: str = "mse"
    penalty: Penalty = "l2"
    alpha: float | Literal["cv"] = 1e-4
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    positive: bool = False
    epsilon: float = 0.1
    learning_rate: float | str = "auto"
    epochs: int | None = None
    max_iter: int = 1000
    tol: float | Literal["auto"] | None = "auto"
    eta0: float | None = None
    power_t: float | None = None
    average: bool | int = False
    shuffle: bool = True
    random_state: Seed = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    half_life: float | None = None
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback = None,
    ) -> Self:
        """Fit the model. A call that fails or is interrupted leaves it as it was.

        X is an array, a sparse matrix, a data frame, a memory map or a Dask collection. `offset` is
        added to each row's score. `X_val` and `y_val` serve `early_stopping`. `callback` is called
        after each epoch with a copy of the model so far, and a true result stops the fit.
        """
        extras = Extras(coef_init, intercept_init, X_val, y_val, callback)
        return self._fit(X, y, sample_weight, offset, extras)
