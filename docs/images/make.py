"""Draw the manual's pictures: `python docs/images/make.py`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from gdfast import GDRegressor, MBGDRegressor, SGDRegressor, plot


def save(ax: Axes, title: str, name: str) -> None:
    ax.set_title(title, loc="left")
    ax.figure.savefig(Path(__file__).with_name(name), dpi=110)


def main() -> None:
    random = np.random.default_rng(0)
    X = random.normal(0.6, 1, (120, 1))
    y = 3 * X[:, 0] + 2 + random.normal(0, 1.5, 120)

    models = [
        GDRegressor(learning_rate=0.05, epochs=60),
        SGDRegressor("mse", penalty=None, learning_rate=0.03, epochs=3),
        MBGDRegressor(batch_size=8, learning_rate=0.05, epochs=4),
    ]
    ax = plot.descent(models, X, y, start=(-3, 4))
    ax.set_xlabel("slope")
    labels = ["batch: 60 epochs, an update each", "stochastic: 3 epochs, row by row"]
    labels += ["mini-batch: 4 epochs, 8 rows at a time", "start", "optimum"]
    ax.legend(ax.get_legend_handles_labels()[0], labels, fontsize="small", loc="lower left")
    save(ax, "Fewer rows in an update: fewer epochs, and more noise", "descent.png")

    ax = plot.learning_rates(GDRegressor(), X, y)
    save(ax, "A small step crawls, and a large one overshoots", "learning-rates.png")

    # Correlated columns make a narrow valley, where a constant step is slow.
    X = random.normal(size=(1000, 10)) + 2 * random.normal(size=(1000, 1))
    y = X @ random.normal(0, 2, 10) + random.normal(size=1000)
    models = [
        GDRegressor(learning_rate=0.01, epochs=40),
        SGDRegressor("mse", penalty=None, learning_rate=0.003, epochs=40, random_state=0),
        MBGDRegressor(batch_size=100, learning_rate=0.01, epochs=40, random_state=0),
        GDRegressor(),
    ]
    ax = plot.convergence(*(model.fit(X, y) for model in models))
    save(ax, "Three constant steps and the default, on correlated columns", "convergence.png")


if __name__ == "__main__":
    main()
