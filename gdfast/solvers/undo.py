"""Taking back an update that failed, at no more cost than the update."""

import numpy as np

from ..kernels import native


class Undo:
    """Copies of the model-shaped arrays or, for a few sparse rows, of the parts that they touch."""

    __slots__ = ("places", "saved")

    def __init__(self, arrays: dict[str, np.ndarray], rows: native.Rows | None) -> None:
        self.places: np.ndarray | slice = slice(None)
        if rows is not None and rows.sparse and 4 * rows.entries < rows.columns:
            self.places = np.concatenate([rows.indices[: rows.entries], [rows.columns]])
        self.saved = [(array, array[self.places].copy()) for array in arrays.values()]

    def all_finite(self) -> bool:
        return native.all_finite(self.saved[0][0][self.places].ravel())

    def restore(self) -> None:
        for array, saved in self.saved:
            array[self.places] = saved
