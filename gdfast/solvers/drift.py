"""Noticing that a stream has changed, from the loss on rows that have not been learnt yet."""

from dataclasses import dataclass

import numpy as np

WINDOW = 200  # the fewest rows that are judged together
ALARM = 6.0  # evidence, in standard deviations; one window gives at most two thirds of it


@dataclass
class Drift:
    """Compares windows of rows with what is usual, and with how much windows usually differ.

    Square roots tame outliers, and each class has its own usual level, so that neither a wild
    row nor a run of one class is taken for a change.
    """

    usual: np.ndarray  # for each class, the mean root of the loss
    seen: np.ndarray  # the rows behind that mean
    window: np.ndarray  # for each class: rows, sum of roots, and sum of losses so far
    unrest: float = 0  # the mean square of past windows' relative excess
    windows: int = 0
    evidence: float = 0

    @classmethod
    def fresh(cls, classes: int) -> "Drift":
        return cls(np.zeros(classes), np.zeros(classes), np.zeros((3, classes)))

    def after(self, losses: np.ndarray, codes: np.ndarray | None) -> tuple["Drift", float | None]:
        """The watch after some rows and, on a change, the usual loss as a share of theirs."""
        arrays = self.usual.copy(), self.seen.copy(), self.window.copy()
        watch = Drift(*arrays, self.unrest, self.windows, self.evidence)
        return watch, watch.take_in(losses, codes)

    def take_in(self, losses: np.ndarray, codes: np.ndarray | None) -> float | None:
        losses = np.maximum(losses, 0)
        if codes is None:
            self.window[:, 0] += len(losses), np.sqrt(losses).sum(), losses.sum()
        else:
            for sums, terms in zip(self.window, (None, np.sqrt(losses), losses), strict=True):
                sums += np.bincount(codes, terms, len(sums))
        rows, roots, squares = self.window
        count = rows.sum()
        if count < WINDOW:
            return None
        means, known = roots / np.maximum(rows, 1), self.seen > 0
        expected, found = rows @ np.where(known, self.usual, means) + 1e-300, roots.sum()
        noise = max(squares.sum() - roots @ means, 0) / max(found, expected) ** 2
        excess = min(found / expected - 1, 1e100)
        spread = (noise + self.unrest + 0.01**2) ** 0.5
        self.evidence = max(0, self.evidence + min(excess / spread - 1, ALARM * 2 / 3))
        if self.windows >= 2:  # at first the loss is falling fast
            change = min(max(excess, 0), 2 * spread) ** 2 * 2 - noise - self.unrest
            self.unrest = max(0, self.unrest + change / min(self.windows + 3, 30))
        changed = self.evidence >= ALARM
        if changed:
            self.seen[:], self.evidence = 0, 0
        elif self.evidence < ALARM / 2:
            self.seen += rows
            rate = np.where(means < self.usual, 0.3, 0.02) * (rows > 0)
            rate = np.maximum(rate * np.minimum(rows / 50, 1), rows / np.maximum(self.seen, 1))
            self.usual += rate * (means - self.usual)
        self.windows += 1
        self.window[:] = 0
        return 1 / (1 + max(excess, 0)) ** 2 if changed else None
