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
) -> tuple[np.ndarray, float]:
    """The step to the minimum, and the gain that it promises."""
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
        return step.reshape(model.shape), -native.inner_product(step, gradient) / 2
    # Eliminating the intercepts centres the columns, which coordinate steps need.
    cross, corner = matrix[size:, :size], matrix[size:, size:]
    inverse = np.linalg.pinv(corner) if outputs > 1 else (corner > 0) / (corner + 1e-300)
    means, drift = inverse @ cross, inverse @ gradient[size:]
    centred = matrix[:size, :size] - np.einsum("ki,kj->ij", cross, means)
    constant = centred.diagonal() <= FLAT * matrix.diagonal()[:size]
    slope = gradient[:size] - drift @ cross
    if constant.any():
        centred[constant] = centred[:, constant] = slope[constant] = 0
    best = with_corners(centred, slope, coef.copy(), objective, loss)
    step = np.concatenate([best - coef, -drift - means @ (best - coef)])
    gain = -native.inner_product(step, gradient + native.matrix_times(matrix, step) / 2)
    gain += objective.l1 * float((np.abs(coef) - np.abs(best)).sum())
    return step.reshape(model.shape), max(gain, 0)


def with_corners(
    matrix: np.ndarray, slope: np.ndarray, x: np.ndarray, objective: Objective, loss: float
) -> np.ndarray:
    """Coordinate sweeps find which entries are zero, and Newton steps settle the others."""
    l1, sweeps = objective.l1, 4 + 200_000 // (matrix.size + 2000)
    for _ in range(50):
        if native.coordinate_sweeps(matrix, slope, x, l1, objective.lowest, 1e-18, sweeps):
            break
        for _ in range(len(x)):
            free = np.flatnonzero(x)
            if not len(free):
                break
            part, start, signs = matrix[free][:, free].copy(), x[free], np.sign(x[free])
            pull = slope[free] + l1 * signs
            step = -solve(part, pull, loss)
            crossing = signs * (start + step) < 0
            if crossing.any():
                stopped = np.where(crossing, -start, step)
                limits = np.where(crossing, -start, 1) / np.where(crossing, step, 1)
                step = np.where(limits == limits.min(), stopped, limits.min() * step)
                values = [s @ (pull + native.matrix_times(part, s) / 2) for s in (stopped, step)]
                step = stopped if values[0] < values[1] else step
            change = np.zeros(len(x))
            change[free] = step
            x += change
            slope += native.matrix_times(matrix, change)
            if not crossing.any():
                break
        pull = -slope if objective.positive else np.abs(slope)
        if not (pull[x == 0] > l1 * (1 + 1e-9) + 1e-13 * np.abs(slope).max()).any():
            break
    return x
