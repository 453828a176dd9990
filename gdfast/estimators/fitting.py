"""`fit`, for every estimator: from checked input to fitted attributes, all or nothing."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from ..errors import ConvergenceWarning, InvalidParameterError, NotFinite, warn
from ..inputs.examples import VALUES, Encoding, Piece, read_piece
from ..inputs.features import Names, require_finite, require_same_columns
from ..inputs.numbers import finite_doubles
from ..kernels import native
from ..passes.memory import Data, Memory
from ..solvers.auto import Auto
from ..solvers.crossval import CrossValidation, with_alpha
from ..solvers.monitor import History, Monitor, mean_loss, split
from ..solvers.settings import STOCHASTIC, Epoch, Settings
from ..solvers.textbook import Textbook
from .linear import Linear, is_dask
from .resolve import seed_of, settings_of

if TYPE_CHECKING:
    from numpy.random import Generator, RandomState

Seed: TypeAlias = "int | RandomState | Generator | None"
Penalty: TypeAlias = Literal["l2", "l1", "elasticnet"] | None
Callback: TypeAlias = Callable[[Any], object] | None
LARGE_MAP = 2**26  # bytes of a memory map from which it is read in chunks
FITTED = ("coef_", "intercept_", "classes_", "feature_names_in_", "cv_results_")
FITTED += ("_learner", "_past", "_streaming_under")


@dataclass(slots=True)
class Extras:
    """The arguments of `fit` beyond its rows."""

    coef_init: Any = None
    intercept_init: Any = None
    X_val: Any = None
    y_val: Any = None
    callback: Callback = None


def overflow(settings: Settings) -> ValueError:
    if settings.schedule == "auto":
        return ValueError("Floating-point overflow: X, y or offset holds values too large to square")
    step = "alpha is too small" if settings.schedule == "optimal" else "the step is too large"
    return ValueError(
        f"Floating-point overflow: the fit diverged, because {step} for the scale of the features. "
        "Lower learning_rate (or eta0), scale the features, or use learning_rate='auto'."
    )


class Fitting(Linear):
    _variant: ClassVar[str]
    _target: ClassVar[str] = VALUES
    _default_schedule: ClassVar[str] = "optimal"
    _default_power_t: ClassVar[float] = 0.5
    _passive_loss: ClassVar[str] = "hinge"
    _past: dict[str, Any] | None = None
    n_iter_: int
    t_: float
    alpha_: float
    converged_: bool
    solver_: str
    history_: History
    if TYPE_CHECKING:
        alpha: float | Literal["cv"]
        penalty: Penalty
        random_state: Seed
        early_stopping: bool
        validation_fraction: float
        warm_start: bool
        verbose: int
    else:  # what an estimator does when it has no such argument
        epochs = half_life = class_weight = None
        positive = early_stopping = False
        epsilon, quantile, power, n_iter_no_change = 0.1, 0.5, 1.5, 5
        batch_size, optimizer, coef_gradient, sampling = "auto", "plain", "mean", "shuffle"

    def _encode(self, piece: Piece, settings: Settings) -> tuple[Encoding, native.Examples]:
        encoding = Encoding(piece.y.shape[1])
        return encoding, encoding.examples(piece)

    def _encoding_of(self, survey: Any, settings: Settings) -> Encoding:
        return Encoding(survey.targets)

    def _fit(self, X: Any, y: Any, weights: Any, offset: Any, extras: Extras) -> Self:
        settings = settings_of(self)
        loss = settings.objective.loss
        if is_dask(X):
            from ..passes.cluster import Cluster

            if settings.schedule != "auto" and settings.variant != "batch":
                raise ValueError(
                    "A textbook stochastic or mini-batch iteration needs its rows in sequence. On "
                    "Dask input use learning_rate='auto' or a GD class, or stream the blocks "
                    "through fit_chunks."
                )
            return self._fit_far(Cluster(self._target, loss, X, y, weights, offset), settings, extras)
        in_passes = settings.schedule == "auto" and not self._needs_all_rows(extras)
        if isinstance(X, np.memmap) and X.ndim == 2 and X.nbytes > LARGE_MAP and in_passes:
            from ..passes.chunks import Chunks, slices

            chunks = Chunks(self._target, loss, slices(X, y, weights, offset))
            return self._fit_far(chunks, settings, extras)
        piece = read_piece(self._target, loss, X, y, weights, offset)
        encoding, examples = self._encode(piece, settings)
        data = Memory(examples, piece.weights)
        try:
            if settings.independent or self._needs_all_rows(extras) or data.counted() is not data:
                require_finite(piece.rows, piece.names)  # some rows may never be visited
            return self._solve(data, encoding, piece.names, piece.rows.single, settings, extras)
        except NotFinite:
            require_finite(piece.rows, piece.names)
            raise overflow(settings) from None

    def fit_chunks(
        self,
        chunks: Callable[[], Iterable[tuple[Any, ...]]],
        *,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback = None,
    ) -> Self:
        """Fit as `fit` would, on rows that do not fit in memory.

        Each call of `chunks()` must yield the same `(X, y)` or `(X, y, sample_weight)` pieces.
        """
        from ..passes.chunks import Chunks

        settings = settings_of(self)
        source = Chunks(self._target, settings.objective.loss, chunks)
        return self._fit_far(source, settings, Extras(None, None, X_val, y_val, callback))

    def _needs_all_rows(self, extras: Extras) -> bool:
        tunes = self.alpha == "cv" and self.penalty is not None
        return tunes or (self.early_stopping and extras.X_val is None)

    def _fit_far(self, source: Any, settings: Settings, extras: Extras) -> Self:
        if self._needs_all_rows(extras):
            raise ValueError(
                "alpha='cv' and validation_fraction need the rows in memory. Choose alpha on a "
                "sample, and give early stopping X_val and y_val."
            )
        survey = source.survey
        encoding = self._encoding_of(survey, settings)
        source.encode(encoding)
        try:
            return self._solve(source, encoding, survey.names, survey.single, settings, extras)
        except NotFinite:
            source.require_finite()
            raise overflow(settings) from None

    def _start(self, data: Data, settings: Settings, extras: Extras) -> np.ndarray | None:
        """The model that the caller asked to start from, if any."""
        coef, intercept, shape = extras.coef_init, extras.intercept_init, (data.outputs, data.columns)
        if self.warm_start and self.__sklearn_is_fitted__():
            coef = self._dense_coef() if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        if coef is None and intercept is None:
            return None
        model = self._textbook_start(data.columns, data.outputs, settings)
        if coef is not None:
            coef = finite_doubles(coef.toarray() if hasattr(coef, "tocsr") else coef, "coef_init")
            if coef.shape != shape and not (data.outputs == 1 and coef.size == data.columns):
                raise ValueError(f"Provided coef_init does not match dataset: {coef.shape} for {shape}")
            model[:-1] = np.maximum(coef.reshape(shape).T, settings.objective.lowest)
        if intercept is not None:
            intercept = finite_doubles(intercept, "intercept_init")
            if intercept.shape != (data.outputs,):
                raise ValueError(f"Provided intercept_init does not match dataset: {intercept.shape}")
            model[-1] = intercept * (settings.objective.intercept or settings.schedule != "auto")
        return model

    def _textbook_start(self, columns: int, outputs: int, settings: Settings) -> np.ndarray:
        model = np.zeros((columns + 1, outputs))
        if settings.schedule == "fixed" and self._target == VALUES and self._variant != STOCHASTIC:
            model[:-1] = 1  # the classic regressors
        return model

    def _validation(self, data: Data, encoding: Encoding, names: Names, settings: Settings, extras: Extras) -> Memory | None:
        if extras.X_val is None and extras.y_val is None:
            return None
        if not self.early_stopping or extras.X_val is None:
            raise InvalidParameterError("X_val and y_val go together, and need early_stopping=True")
        loss = settings.objective.loss
        piece = read_piece(self._target, loss, extras.X_val, extras.y_val, suffix="_val")
        require_same_columns(piece.rows, piece.names, data.columns, names, type(self).__name__, "X_val")
        require_finite(piece.rows, piece.names, "X_val")
        return Memory(encoding.examples(piece))

    def _solve(
        self, data: Data, encoding: Encoding, names: Names, single: bool, settings: Settings, extras: Extras
    ) -> Self:
        """Fit a copy, and only then become it."""
        if not 0 < data.weight < np.inf:
            raise ValueError("sample_weight must not be all zero, and its sum must be finite")
        start, validation = self._start(data, settings, extras), self._validation(data, encoding, names, settings, extras)
        random = settings.variant != "batch" or self._needs_all_rows(extras)
        seed, fitted = seed_of(self.random_state) if random else 0, self._blank(data.columns, encoding, names, single)
        if self.early_stopping and validation is None:
            data, validation = split(data.sample, self.validation_fraction, seed)
        if self.alpha == "cv" and self.penalty is not None:
            fitted.cv_results_ = found = CrossValidation(data.sample, settings, seed).search()
            settings = with_alpha(settings, float(found["alpha"][found["loss"].argmin()]))
        monitor = Monitor(settings, validation, self.verbose)
        fitted.alpha_, fitted.history_ = settings.alpha, monitor.history
        solver: Auto | Textbook
        if settings.schedule == "auto":
            solver = Auto(data, settings, start, seed)
        else:
            start = self._textbook_start(data.columns, data.outputs, settings) if start is None else start
            solver = Textbook.starting_at(settings, start, seed, 1)

        def publish(epoch: Epoch, model: np.ndarray) -> Self:
            fitted.coef_, fitted.intercept_ = fitted._published(model, solver.shift)
            fitted.n_iter_ = len(monitor.history["step"])
            fitted.t_ = solver.t if isinstance(solver, Textbook) else 1.0 + fitted.n_iter_ * data.count
            fitted.converged_, fitted.solver_ = bool(epoch.converged), epoch.solver
            return fitted

        callback = extras.callback
        watch = callback and (lambda epoch: callback(copy(publish(epoch, epoch.model()))))
        epoch = monitor.follow(solver.epochs(data), watch)
        model = epoch.model() if monitor.best is None else monitor.best
        publish(epoch, model)
        if not native.all_finite(fitted.coef_.ravel("K")):
            raise NotFinite
        if isinstance(solver, Textbook):
            fitted._learner = solver
        else:
            fitted._past = solver.past(model)
        trouble = None if monitor.interrupted else self._shortfall(epoch, fitted.n_iter_, settings)
        if isinstance(solver, Textbook) and start is not None and solver.diverged(data, start, model, epoch):
            trouble = (
                f"The fit diverged: its objective grew to {epoch.objective:.3g}. Lower "
                "learning_rate (or eta0), scale the features, or use learning_rate='auto'."
            )
        if trouble:
            warn(ConvergenceWarning, trouble)
        self.__dict__ = fitted.__dict__
        return self

    def _shortfall(self, epoch: Epoch, epochs: int, settings: Settings) -> str | None:
        if epoch.converged or settings.tol is None:
            return None
        limit = "max_iter" if getattr(self, "epochs", None) is None else "epochs"
        if settings.schedule != "auto":
            return (
                f"Maximum number of iteration reached before convergence: after {epochs} epochs the "
                f"objective, {epoch.objective:.6g}, was still falling. Raise max_iter, or use "
                "learning_rate='auto'."
            )
        advice = f"Raise {limit}" if epochs == settings.most_epochs else "No step helps any more"
        gap = f"about {epoch.gap:.1e}" if epoch.gap < np.inf else "not yet known"
        return (
            f"The fit stopped after {epochs} epochs at objective {epoch.objective:.6g}; its relative "
            f"gap to the optimum is {gap}, and tol is {settings.tol:g}. {advice}; a larger tol or a "
            "stronger penalty (alpha) is easier to meet."
        )

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin._learner = self._learner and type(self._learner)(self._learner.settings, self._learner.state())
        return twin

    def _blank(self, columns: int, encoding: Encoding, names: Names, single: bool) -> Self:
        """A copy that knows the shape of its data, and nothing else of any earlier fit."""
        twin = object.__new__(type(self))
        twin.__dict__ = own = self.__dict__.copy()
        for name in FITTED:
            own.pop(name, None)
        own.update(n_features_in_=columns, _encoding=encoding, _single=single)
        if names is not None:
            own["feature_names_in_"] = names
        if encoding.classes is not None:
            own["classes_"] = encoding.classes
        return twin

    def objective(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The weighted mean loss on these rows, plus the penalty: what `fit` minimises."""
        settings = self._fitted_settings()
        piece = read_piece(self._target, settings.objective.loss, X, y, sample_weight, offset)
        self._check_columns(piece.rows, piece.names)
        require_finite(piece.rows, piece.names)
        data, model = Memory(self._encoding.examples(piece), piece.weights), self._model()
        if not data.weight:
            raise ValueError("sample_weight must not be all zero")
        try:
            loss = mean_loss(data, settings.objective.loss, model, settings.n_jobs)
        except NotFinite:
            return np.inf
        return loss + settings.penalty(model)

    def _fitted_settings(self) -> Settings:
        settings = settings_of(self)
        if self.alpha == "cv" and self.penalty is not None and hasattr(self, "alpha_"):
            return with_alpha(settings, self.alpha_)
        return settings
