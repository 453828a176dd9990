"""Minimising a quadratic model of the loss, plus the penalty."""

import numpy as np

from ..kernels import native
from ..objective import Objective

FLAT = 1e-13  # curvature under this share of a column's own is rounding


def solve(matrix: np.ndarray, vector: np.ndarray, loss: float) -> np.ndarray:
    """matrix^-1 @ vector; where the matrix is flat and the vector is rounding, no move at all."""
    found = native.solve_definite(matrix, vector, 100 * FLAT)
    if found is not None:
        return found
    diagonal = matrix.diagonal()
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    bends, axes = np.linalg.eigh(matrix * unit * unit[:, None])
    along = (vector * unit) @ axes
    flat = FLAT * max(bends[-1], 1) / 10
    noise = 1e-12 * abs(loss) ** 0.5 + 1e-9 * np.abs(along).max()
    along[(bends < flat) & (np.abs(along) < noise)] = 0
    return unit * (axes @ (along / np.maximum(bends, flat)))


def newton_step(
    hessian: np.ndarray, gradient: np.ndarray, model: np.ndarray, objective: Objective, loss: float
) -> tuple[np.ndarray, float, bool]:
    """The step to the minimum, the gain that it promises, and whether the minimum was reached."""
    outputs, size = model.shape[1], model.size - model.shape[1]
    coef, gradient = model.ravel()[:size], gradient.ravel().copy()
    gradient[:size] += objective.l2 * coef
    matrix = hessian.copy()
    matrix.ravel()[: size * (len(matrix) + 1) : len(matrix) + 1] += objective.l2
    if not objective.intercept:
        matrix[size:] = matrix[:, size:] = gradient[size:] = 0
    elif outputs > 1:  # softmax ignores a shift of all intercepts; any curvature will do there
        matrix[size:, size:] += matrix[size:, size:].trace() / outputs**2
    if not objective.has_corners:
        step = -solve(matrix, gradient, loss)
        return step.reshape(model.shape), -native.inner_product(step, gradient) / 2, True
    # Eliminating the intercepts centres the columns, which coordinate steps need.
    cross, corner = matrix[size:, :size], matrix[size:, size:]
    inverse = np.linalg.pinv(corner) if outputs > 1 else (corner > 0) / (corner + 1e-300)
    means, drift = inverse @ cross, inverse @ gradient[size:]
    centred = matrix[:size, :size] - np.einsum("ki,kj->ij", cross, means)
    constant = centred.diagonal() <= FLAT * matrix.diagonal()[:size]
    slope = gradient[:size] - drift @ cross
    if constant.any():
        centred[constant] = centred[:, constant] = slope[constant] = 0
    best = coef.copy()
    reached = with_corners(centred, slope, best, objective)
    step = np.concatenate([best - coef, -drift - means @ (best - coef)])
    gain = -native.inner_product(step, gradient + native.matrix_times(matrix, step) / 2)
    gain += objective.l1 * float((np.abs(coef) - np.abs(best)).sum())
    return step.reshape(model.shape), max(gain, 0), reached


def with_corners(matrix: np.ndarray, slope: np.ndarray, x: np.ndarray, objective: Objective) -> bool:
    """Coordinate sweeps find which entries of x are zero, and Newton steps settle the others.

    Works in place, and returns False if it ran out of steps before the minimum.
    """
    l1, sweeps = objective.l1, 10 + 400_000 // (matrix.size + 2000)
    settled = True
    for _ in range(10 + 2_000_000 // (matrix.size + 10_000)):
        if settled and native.coordinate_sweeps(matrix, slope, x, l1, objective.lowest, 1e-18, sweeps):
            return True
        free, change = np.flatnonzero(x), np.zeros(len(x))
        if len(free):
            part, pull = matrix[np.ix_(free, free)], slope[free] + l1 * np.sign(x[free])
            change[free], settled = _keeping_signs(part, pull, x[free])
            x += change
            slope += native.matrix_times(matrix, change)
        settled = settled or not len(free)
        wish = (-slope if objective.positive else np.abs(slope))[x == 0]
        if settled and not (wish > l1 * (1 + 1e-9) + 1e-13 * np.abs(slope).max()).any():
            return True
    return False


def _keeping_signs(matrix: np.ndarray, pull: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, bool]:
    """A Newton step on which entries stop at zero, and whether none had to."""
    step, ridge = None, FLAT
    while step is None and ridge < 1:  # along a flat direction, this goes on to the nearest zero
        ridged = matrix + np.diag(ridge * matrix.diagonal())
        step, ridge = native.solve_definite(ridged, -pull, ridge / 10), 100 * ridge
    if step is None:
        return 0 * x, True
    crossing = step * np.sign(x) < -np.abs(x)
    if not crossing.any():
        return step, True
    limits = np.where(crossing, -x, 2) / np.where(crossing, step, 1)
    lengths = np.geomspace(max(limits.min(), 1e-300), 1, 2 + min(6, crossing.sum() // 2))
    trials = [np.where(limits <= length * (1 + 1e-12), -x, length * step) for length in lengths]
    return min(trials, key=lambda s: s @ (pull + native.matrix_times(matrix, s) / 2)), False
