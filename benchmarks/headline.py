"""Measure a few comparisons with scikit-learn, and draw them: `python -m benchmarks.headline`.

Same epochs: both run five epochs of one SGD iteration, on one thread. To the optimum: gdfast at its
defaults, against the fastest of scikit-learn's listed solvers, each at the loosest tolerance that
gets as close to the optimum as gdfast promises to. There gdfast uses its default threads, and
scikit-learn the better of its default and one.
"""

import argparse
import warnings
from collections.abc import Iterator
from copy import copy
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from gdfast import SGDClassifier, SGDRegressor

from .cases import LOGISTIC, Case
from .data import Data, generate
from .measure import describe_machine, duration, rival_seconds, seconds

CHART = Path(__file__).parents[1] / "docs" / "images" / "headline.png"
GAP = 1e-4  # of the objective


class Result(NamedTuple):
    name: str
    ours: float
    theirs: float
    rival: str

    def __str__(self) -> str:
        times = f"{duration(self.ours)} against {duration(self.theirs)}"
        return f"{self.theirs / self.ours:.1f}x   {times} ({self.rival})"


def same_epochs(shrink: int) -> Iterator[Result]:
    for name, data, arguments in [
        ("least squares", Data(500_000, 10), {}),
        ("logistic", Data(100_000, 100, 2), LOGISTIC),
        ("hinge", Data(20_000, 1000, 2), {}),
        ("logistic", Data(20_000, 100, 10), LOGISTIC),
        ("hinge", Data(200_000, 100_000, 2, "csr"), {}),
    ]:
        data = data._replace(rows=data.rows // shrink)
        ours, theirs = Case("epochs", data, arguments).estimators()
        fits = [
            partial(model.fit, *generate(data)) for model in (ours.set_params(n_jobs=1), theirs)
        ]
        yield Result(f"{name}, {data}", *(seconds(fit, 0.6) for fit in fits), "SGD")


def races(shrink: int) -> Iterator[tuple[str, Data, Any, dict[str, Any]]]:
    """A problem, our estimator, and scikit-learn's solvers of the same objective."""
    dense = Data(100_000 // shrink, 100, correlation=0.5)
    ridge = partial(Ridge, alpha=1e-4 * dense.rows)
    yield "ridge", dense, SGDRegressor(), {s: ridge(solver=s) for s in ("cholesky", "sparse_cg")}
    lasso = {"Lasso": Lasso(0.01, precompute=True, max_iter=100_000)}
    yield "lasso", dense, SGDRegressor(penalty="l1", alpha=0.01), lasso
    for loss, data, solvers in [
        ("log_loss", dense._replace(classes=2), ("lbfgs", "newton-cholesky")),
        ("softmax", Data(20_000 // shrink, 50, 10, correlation=0.5), ("lbfgs", "newton-cg")),
        ("log_loss", Data(100_000 // shrink, 100_000, 2, "csr"), ("lbfgs", "newton-cg")),
    ]:
        logistic = partial(LogisticRegression, C=1 / (1e-4 * data.rows), max_iter=1000)
        name = "softmax" if loss == "softmax" else "logistic"
        yield name, data, SGDClassifier(loss), {s: logistic(solver=s) for s in solvers}


def time_to(target: float, rival: Any, judge: Any, X: Any, y: Any) -> float:
    for tol in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-8):
        rival.set_params(tol=tol).fit(X, y)
        probe = copy(judge)
        probe.coef_, probe.intercept_ = rival.coef_, rival.intercept_
        if probe.objective(X, y) <= target:
            return rival_seconds(partial(rival.fit, X, y))
    return inf


def to_the_optimum(shrink: int) -> Iterator[Result]:
    for name, data, model, rivals in races(shrink):
        X, y = generate(data)
        exact = clone(model).set_params(tol=1e-10, random_state=0).fit(X, y)
        target = exact.objective(X, y) * (1 + GAP)
        ours = seconds(partial(model.set_params(random_state=0).fit, X, y))
        times = {solver: time_to(target, rival, exact, X, y) for solver, rival in rivals.items()}
        fastest = min(times, key=times.__getitem__)
        if model.objective(X, y) > target or times[fastest] == inf:
            raise SystemExit(f"{name}, {data}: one side missed the optimum, so there is no ratio")
        yield Result(f"{name}, {data}", ours, times[fastest], fastest)


def draw(groups: dict[str, list[Result]], path: Path) -> None:
    figure = Figure(figsize=(8.5, 5), layout="constrained")
    axes = figure.subplots(len(groups), sharex=True)
    most = max(result.theirs / result.ours for results in groups.values() for result in results)
    for ax, (title, results) in zip(axes, groups.items(), strict=True):
        ratios = [result.theirs / result.ours for result in results]
        bars = ax.barh([result.name for result in results], ratios, 0.65, color="#0072b2")
        ax.bar_label(bars, list(map(str, results)), padding=5, fontsize="small")
        ax.axvline(1, color="#e69f00", linewidth=1.2)
        ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.tick_params(axis="y", length=0, labelsize="small")
        ax.invert_yaxis()
    axes[-1].set(xlim=(0, 1.9 * most), xlabel="times scikit-learn's speed (the orange line is 1)")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.headline", description=__doc__)
    parser.add_argument("--output", type=Path, default=CHART, help="where the chart goes")
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # objectives are checked instead
    describe_machine()
    groups: dict[str, list[Result]] = {}
    for title, measured in [
        ("The same five epochs, on one thread", same_epochs),
        (f"To within {GAP:.2%} of the optimum, with no tuning", to_the_optimum),
    ]:
        print(title)
        for result in measured(options.shrink):
            groups.setdefault(title, []).append(result)
            print(f"  {result.name:40}{result}", flush=True)
    draw(groups, options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
