"""Predictions are X @ coef + intercept, however the model is held and the rows are divided."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdfast


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("intercept", [np.array([3]), np.array(3.0), 3, [3]])
@pytest.mark.parametrize("coef", [np.array([1, 2]), np.array([1, 2], ">f8"), [1, 2]])
def test_coefficients_that_were_set_by_hand(coef, intercept, container):
    model = gdfast.SGDRegressor()
    model.coef_, model.intercept_ = coef, intercept
    assert model.predict(container([[1.0, 1.0], [0.0, 2.0]])).tolist() == [6, 7]


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("targets", [1, 11])
def test_rows_that_threads_share(targets, container):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(30_001, 37)), rng.normal(size=(30_001, targets))
    model = gdfast.GDRegressor(n_jobs=3).fit(X[:100], offset[:100].squeeze())
    found = model.predict(container(X), offset=offset)
    expected = X @ np.atleast_2d(model.coef_).T + model.intercept_ + offset
    assert_allclose(found, expected.squeeze(), atol=1e-12)
    assert_array_equal(model.set_params(n_jobs=1).predict(container(X), offset=offset), found)
    X[-1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.set_params(n_jobs=3).predict(container(X))
