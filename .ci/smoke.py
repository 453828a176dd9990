"""Fits each variant with an installed gdfast and NumPy alone."""

import numpy as np

import gdfast
from gdfast.kernels import ISA

X = np.random.default_rng(0).normal(size=(2000, 11))
coef = np.arange(11.0)
y = X @ coef + 7
for variant in ("GD", "SGD", "MBGD"):
    for learning_rate in ("auto", 0.05):
        regressor = getattr(gdfast, f"{variant}Regressor")(learning_rate=learning_rate)
        classifier = getattr(gdfast, f"{variant}Classifier")(learning_rate=learning_rate)
        np.testing.assert_allclose(regressor.fit(X, y).coef_, coef, atol=0.1)
        assert classifier.fit(X, y > 7).score(X, y > 7) > 0.95
print(f"gdfast {gdfast.__version__} fits with the {ISA} kernels, from {gdfast.__path__[0]}")
