"""The textbook iterations in plain NumPy, one update at a time, sharing no code with gdfast."""

import numpy as np
from exact import Problem, dense


def slopes(problem, rows, model):
    """Each row's weighted slope, with weights that average 1."""
    scores = dense(problem.X[rows]) @ model[:-1] + model[-1] + problem.offset[rows]
    unweighted = problem.loss.derivatives(problem.y[rows], scores, 1e-100)[0]
    return unweighted * problem.weights[rows, None] * len(problem.y)


def in_order(count, size, epochs):
    """The batches of so many unshuffled epochs."""
    return np.split(np.arange(count), np.arange(size, count, size)) * epochs


def ending(models, average):
    """coef_ and intercept_ as one array: the last, or the mean from update `average` on."""
    return np.mean(models[average - 1 :], axis=0) if 0 < average <= len(models) else models[-1]


class Optimizer:
    """PyTorch's formulas and defaults, and a momentum of 0.9."""

    def __init__(self, name):
        self.name, self.first, self.second, self.t = name, 0.0, 0.0, 0

    def direction(self, g):
        self.t += 1
        match self.name:
            case "momentum" | "nesterov":
                self.first = 0.9 * self.first + g
                return self.first if self.name == "momentum" else g + 0.9 * self.first
            case "adagrad":
                self.second = self.second + g**2
                return g / (np.sqrt(self.second) + 1e-10)
            case "rmsprop":
                self.second = 0.99 * self.second + 0.01 * g**2
                return g / (np.sqrt(self.second) + 1e-8)
            case "adam":
                self.first = 0.9 * self.first + 0.1 * g
                self.second = 0.999 * self.second + 0.001 * g**2
                spread = np.sqrt(self.second / (1 - 0.999**self.t))
                return self.first / (1 - 0.9**self.t) / (spread + 1e-8)
        return g


def classic(X, y, step, batches, summed=False):
    """Least squares from coef = 1 and intercept = 0, as tutorials print it."""
    coef, intercept = np.ones(X.shape[1]), 0.0
    for rows in batches:
        r = y[rows] - X[rows] @ coef - intercept
        intercept += step * 2 * r.sum() / len(rows)
        coef += step * 2 * X[rows].T @ r / (1 if summed else len(rows))
    return np.append(coef, intercept)[:, None]


def by_batches(estimator, X, y, batches, **extras):
    """A gradient step on each batch, then L1's proximal step."""
    problem, given = Problem.of(estimator, X, y, **extras), estimator.get_params()
    step, optimizer, models = given["learning_rate"], Optimizer(given["optimizer"]), []
    model = np.zeros((X.shape[1] + 1, problem.y.shape[1]))
    model[:-1] = "class_weight" not in given  # regressors start from ones
    for rows in batches:
        pull = slopes(problem, rows, model)
        coef = dense(problem.X[rows]).T @ pull / len(rows) + problem.l2 * model[:-1]
        gradient = np.vstack([coef, pull.mean(axis=0) * problem.intercept])
        model = model - step * optimizer.direction(gradient)
        coef = model[:-1].clip(0 if problem.positive else -np.inf)
        model[:-1] = np.sign(coef) * np.maximum(abs(coef) - step * problem.l1, 0)
        models.append(model)
    return ending(models, given["average"])


def by_rows(estimator, X, y, order, **extras):
    """A gradient step on each row, then the cumulative L1 penalty of Tsuruoka et al. (2009)."""
    problem, given = Problem.of(estimator, X, y, **extras), estimator.get_params()
    step, X, models = given["learning_rate"], dense(X), []
    model = np.zeros((X.shape[1] + 1, problem.y.shape[1]))
    owed, paid = 0.0, np.zeros_like(model[:-1])
    for row in order:
        pull = slopes(problem, [row], model)
        coef = model[:-1] * (1 - step * problem.l2) - step * X[row][:, None] * pull
        coef = coef.clip(0 if problem.positive else -np.inf)
        owed += step * problem.l1
        shrunk = np.where(coef > 0, np.maximum(0, coef - (owed + paid)), coef)
        shrunk = np.where(coef < 0, np.minimum(0, coef + (owed - paid)), shrunk)
        paid += shrunk - coef
        model = np.vstack([shrunk, model[-1] - step * pull * problem.intercept])
        models.append(model)
    return ending(models, given["average"])
