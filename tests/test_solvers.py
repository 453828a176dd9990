"""What the solvers of "auto" must do on the way, and where one hands over to another."""

import numpy as np
import pytest
import scipy.sparse as sp
from draws import classifier, plain
from exact import Problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer

from gdfast.solvers import interior

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("max_iter", range(20, 26))
def test_interior_steps_that_are_cut_short_give_their_best_model(max_iter):
    X, y = load_breast_cancer(return_X_y=True)
    model = classifier("SGD", penalty="l1", max_iter=max_iter).fit(X, y)
    assert model.solver_ == "interior"
    assert model.objective(X, y) == pytest.approx(min(model.history_["objective"]), rel=1e-3)
    assert model.score(X, y) > 0.98


def test_early_stopping_keeps_the_zeros_of_l1():
    X, y = load_breast_cancer(return_X_y=True)
    model = classifier("SGD", penalty="l1", alpha=0.01, early_stopping=True).fit(X, y)
    assert np.count_nonzero(model.coef_) < 15


@pytest.mark.parametrize("rows", [100, 600])
def test_dual_passes_do_not_depend_on_the_layout(rows):
    X, y = plain("hinge", rows=rows, columns=1500)
    by_rows, by_columns = (
        classifier("SGD", max_iter=10).fit(np.asarray(X, order=order), y) for order in "CF"
    )
    assert by_rows.solver_ == "dual"
    assert_allclose(by_columns.coef_, by_rows.coef_, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_dual_passes_that_land_exactly(seed):
    rng = np.random.default_rng(seed)
    X, y = sp.diags(rng.uniform(0.5, 2, 3000), format="csr"), rng.integers(2, size=3000)
    model = classifier("SGD", loss="squared_hinge", fit_intercept=False).fit(X, y)
    assert model.converged_
    assert model.score(X, y) == 1


@pytest.mark.parametrize("shape", [(100, 5), (30, 200), (300, 3000)])
@pytest.mark.parametrize("max_iter", [10, 1000])
def test_classes_that_all_weigh_nothing(shape, max_iter):
    X, y = plain("hinge", *shape)
    model = classifier("SGD", class_weight={0: 0, 1: 0}, max_iter=max_iter).fit(X, y)
    assert not model.coef_.any()


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_classes_that_give_up_their_matrices_between_steps(penalty, monkeypatch):
    X, y = plain("hinge", rows=150, columns=160, classes=3)
    kept = classifier("SGD", penalty=penalty).fit(X, y)
    monkeypatch.setattr(interior, "MOST_ENTRIES", 20_000)
    assert kept.solver_ == "interior"
    assert_array_equal(classifier("SGD", penalty=penalty).fit(X, y).coef_, kept.coef_)


def test_a_stream_goes_on_from_a_fit_with_more_columns_than_rows():
    X, y = plain("hinge", rows=60, columns=100)
    model = classifier("SGD", alpha=0.01).fit(X, y).partial_fit(X, y)
    assert model.solver_ == "online newton"
    assert Problem.of(model, X, y).gap(model) < 0.2


def test_interior_steps_finish_what_descent_cannot():
    X, y = plain("hinge", rows=900, columns=300, noise=0.05)
    model = classifier("GD", loss="hinge").fit(X, y)
    assert model.solver_ == "lbfgs+interior"
    assert model.converged_
    closer = classifier("GD", loss="hinge", tol=1e-8).fit(X, y)
    assert model.objective(X, y) == pytest.approx(closer.objective(X, y), rel=1e-3)


def test_the_path_of_alphas_goes_on_past_a_slight_rise():
    X, y = load_breast_cancer(return_X_y=True)
    model = classifier("SGD", loss="log_loss", penalty="l1", alpha="cv").fit(X, y)
    assert model.cv_results_["loss"].min() < 0.12  # the first dip is at 0.127
