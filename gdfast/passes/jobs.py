"""What a pass computes on each block of rows. Results are lists of arrays, and add up."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..kernels import native
from ..objective import Loss, compiled

VALUE, GRADIENT, DIAGONAL = map(int, native.Detail)
Sums = list[np.ndarray]
Order = native.Order | None


class Job(Protocol):
    def cost(self, count: int, entries: float, sparse: bool) -> tuple[float, float]:
        """The work, in multiplications, and the size of one block's result."""

    def run(self, examples: native.Examples, order: Order, start: int, stop: int) -> Sums: ...


def padded(model: np.ndarray) -> np.ndarray:
    """A model as kernels lay it out."""
    if model.shape[1] == 1:
        return model
    wide = native.aligned_zeros(len(model), native.width_for(model.shape[1]))
    wide[:, : model.shape[1]] = model
    return wide


def one_output(examples: native.Examples, output: int | None) -> native.Examples:
    if output is None or examples.outputs == 1:
        return examples
    y, offset, first_class = examples.y, examples.offset, examples.first_class
    if offset is not None and offset.shape[1] > 1:
        offset = offset[:, output : output + 1]
    if first_class < 0:
        return native.Examples(examples.rows, y[:, output : output + 1], examples.weights, offset)
    return native.Examples(examples.rows, y, examples.weights, offset, 1, first_class + output)


def with_rows(examples: native.Examples, rows: Any, offset: Any) -> native.Examples:
    """The same targets and weights, beside other rows and offsets."""
    layout = examples.outputs, examples.first_class
    return native.Examples(rows, examples.y, examples.weights, offset, *layout)


def without_columns(examples: native.Examples) -> native.Examples:
    return with_rows(examples, native.dense_rows(np.empty((examples.count, 0))), examples.offset)


def pass_work(count: int, entries: float, sparse: bool, width: int) -> float:
    return (entries * (4 if sparse else 1) * max(1, width / 4)) + 16 * count * width


def gram_work(count: int, entries: float, sparse: bool, size: int, share: float) -> float:
    dense = min(share, 1) * count * size**2 / 10 + entries
    return min(dense, 2 * entries**2 / count + 4 * entries) if sparse else dense


@dataclass(slots=True)
class Evaluate:
    """The sums of `native.evaluate`, and then the curvature matrix if `share` is not 0."""

    loss: Loss
    model: np.ndarray  # padded
    detail: int = VALUE
    output: int | None = None
    shift: np.ndarray | None = None
    softness: float = 0
    halo: tuple[float, float] = (0, 1)
    share: float = 0
    chosen: np.ndarray | None = None
    classes: int = 1
    baseline: np.ndarray | None = None  # an intercept-only model, whose loss ends the totals
    scores: dict[tuple[int, int], np.ndarray] | None = None  # receives each block's scores

    def cost(self, count: int, entries: float, sparse: bool) -> tuple[float, float]:
        work = pass_work(count, entries, sparse, self.model.shape[1]) * (1 + self.detail) / 2
        if not self.share:
            return work, self.model.size * self.detail * 4
        size = (len(self.model) if self.chosen is None else len(self.chosen) + 1) * self.classes
        return work + gram_work(count, entries, sparse, size, self.share), 4 * size**2

    def run(self, examples: native.Examples, order: Order, start: int, stop: int) -> Sums:
        examples, loss = one_output(examples, self.output), compiled(self.loss)
        gram = scores = None
        if self.share:
            gram = native.Gram(examples.rows.columns, self.classes, self.share, self.chosen)
        if self.scores is not None:
            scores = self.scores[start, stop] = np.empty((stop - start, self.model.shape[1]))
        totals, sums = native.evaluate(
            examples, loss, self.model, self.detail, start, stop, order, self.shift,
            self.softness, *self.halo, gram, scores,
        )  # fmt: skip
        if self.baseline is not None:
            blank = without_columns(examples)
            totals[4] = native.evaluate(blank, loss, self.baseline, VALUE, start, stop, order)[0][0]
        return [totals, sums] if gram is None else [totals, sums, gram.matrix]


@dataclass(slots=True)
class Slopes:
    """The loss's derivative at several steps along a direction, from scores kept if possible."""

    at: Evaluate  # the job that evaluated the starting point
    direction: np.ndarray
    steps: np.ndarray
    changes: dict[tuple[int, int], np.ndarray] | None

    def cost(self, count: int, entries: float, sparse: bool) -> tuple[float, float]:
        return self.at.cost(count, entries, sparse)  # the same blocks, so that its scores serve

    def run(self, examples: native.Examples, order: Order, start: int, stop: int) -> Sums:
        at, block = self.at, (start, stop)
        examples = one_output(examples, at.output)
        scores = {} if at.scores is None else at.scores
        changes = {} if self.changes is None else self.changes
        if block not in scores:
            Evaluate(at.loss, at.model, shift=at.shift, scores=scores).run(examples, order, *block)
        if block not in changes:
            plain = with_rows(examples, examples.rows, None)
            job = Evaluate(Loss(softness=1), self.direction, shift=at.shift, scores=changes)
            job.run(plain, order, *block)
        found = scores[block], changes[block], self.steps, at.softness, *block, order
        return [native.slopes_along(examples, compiled(at.loss), *found)]
