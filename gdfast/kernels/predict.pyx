# Prediction: scores, and what estimators make of them, in one reading of the rows.

cpdef enum Link:
    SCORES, EXPONENTIALS, WINNERS, SIGMOIDS, CLIPPED, SHARES


cdef inline Py_ssize_t results_per_row(Link link, Py_ssize_t outputs) noexcept nogil:
    return 1 if link == WINNERS else 2 if link > WINNERS and outputs == 1 else outputs


cdef void probabilities(Link link, Tile tile, double* out, double* spare) noexcept nogil:
    """Fill `out` with rows of `width` probabilities, or of two for one output."""
    cdef Py_ssize_t i, k, width = tile.width, outputs = tile.outputs, size = tile.count * width
    cdef output scores = tile.scores
    cdef double total, e
    if width == 1 and link == CLIPPED:
        for i in range(size):
            e = clip(scores[i], -1, 1)
            out[2 * i], out[2 * i + 1] = (1 - e) / 2, (1 + e) / 2
    elif width == 1:
        for i in range(size):
            e = exp(-fabs(scores[i]))
            total = 1 / (1 + e)
            out[2 * i] = total * (e if scores[i] > 0 else 1)
            out[2 * i + 1] = total * (1 if scores[i] > 0 else e)
    elif link == SHARES:
        softmax(tile.count, width, outputs, scores, out, spare)
    else:
        for i in range(size if link == CLIPPED else 0):
            out[i] = clip(scores[i], -1, 1) + 1
        for i in range(size if link == SIGMOIDS else 0):
            out[i] = 1 / (1 + exp(-scores[i]))
        for i from 0 <= i < size by width:
            total = sum_of(out + i, outputs)
            if total > 1e-200:
                for k in range(width):
                    out[i + k] *= 1 / total
            elif link == SIGMOIDS:  # so far out, a sigmoid is an exponential
                softmax(1, width, outputs, scores + i, out + i, spare)
            else:
                for k in range(outputs):
                    out[i + k] = 1.0 / outputs


cdef inline void copy_out(real* out, const double* results, Py_ssize_t count, Py_ssize_t size,
                          Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, k
    if size == stride:
        count, size = 1, count * size
    for i in range(count):
        for k in range(size):
            out[i * size + k] = <real>results[i * stride + k]


cdef inline void pick_winners(Tile tile, Py_ssize_t* out) noexcept nogil:
    cdef Py_ssize_t i, k, best
    cdef double top
    cdef const double* scores = tile.scores
    for i in range(tile.count if tile.width == 1 else 0):
        out[i] = scores[i] > 0
    for i in range(tile.count if tile.width > 1 else 0):
        top, best = scores[0], 0
        for k in range(1, tile.outputs):
            top = larger(top, scores[k])
        for k in range(tile.outputs - 1, -1, -1):
            best = k if scores[k] == top else best
        out[i] = best
        scores += tile.width


cpdef cnp.ndarray blank_results(Rows rows, cnp.ndarray coef, Link link):
    """An array for `predict` to fill: one-dimensional unless a row has several results."""
    cdef cnp.npy_intp shape[2]
    shape[0] = rows.count
    shape[1] = results_per_row(link, cnp.PyArray_DIM(coef, 0) if cnp.PyArray_NDIM(coef) == 2 else 1)
    cdef int kind = (cnp.NPY_INTP if link == WINNERS else cnp.NPY_FLOAT
                     if rows.single and cnp.PyArray_TYPE(coef) == cnp.NPY_FLOAT else cnp.NPY_DOUBLE)
    return cnp.PyArray_EMPTY(1 + (shape[1] > 1), shape, kind, 0)


def predict(Rows rows not None, cnp.ndarray coef not None, cnp.ndarray intercept not None,
            Link link, offset=None, cnp.ndarray out=None, Py_ssize_t start=0, Py_ssize_t stop=-1):
    """Results for rows start to stop, in `out` if given; None if some score was not finite.

    `coef` has a row for each output, or is one such row, with any strides.
    """
    cdef int ndim = cnp.PyArray_NDIM(coef)
    if not (1 <= ndim <= 2 and holds_reals(coef, ndim) and holds_reals(intercept, 1)):
        raise ValueError("coef_ and intercept_ must be arrays of floats")
    cdef Py_ssize_t i, j, k, at, outputs = cnp.PyArray_DIM(coef, 0) if ndim == 2 else 1
    if (cnp.PyArray_DIM(coef, ndim - 1) != rows.columns or outputs < 1
            or cnp.PyArray_DIM(intercept, 0) not in (1, outputs)):
        raise ValueError("coef_ and intercept_ do not match the columns of X")
    cdef Py_ssize_t size = results_per_row(link, outputs)
    cdef Py_ssize_t down = cnp.PyArray_STRIDE(coef, 0), across = cnp.PyArray_STRIDE(coef, ndim - 1)
    cdef const double[:, :] offsets = offset
    if out is None:
        out = blank_results(rows, coef, link)
    cdef int kind = cnp.PyArray_TYPE(out)
    if (not cnp.PyArray_ISCARRAY(out) or cnp.PyArray_SIZE(out) != rows.count * size
            or (kind != cnp.NPY_INTP if link == WINNERS else not cnp.PyTypeNum_ISFLOAT(kind))
            or offset is not None and (offsets.shape[0] != rows.count
                                       or offsets.shape[1] != outputs)):
        raise ValueError("a buffer does not match the rows")
    stop = rows.count if stop < 0 else stop
    cdef Tile tile = Tile.__new__(Tile)
    tile.prepare(rows, None, start, stop, outputs, NULL, False, True)
    cdef Py_ssize_t width = tile.width, room = padded(2 * tile.capacity * width)
    cdef bint few = rows.sparse and rows.entries < rows.columns  # cheaper than copying the model
    cdef bint ready = width == 1 and across == 8 and cnp.PyArray_TYPE(coef) == cnp.NPY_DOUBLE
    cdef double* intercepts = tile.zeros(padded(width) + 2 * room)
    cdef double* results = intercepts + padded(width)
    cdef double* model = (<double*>cnp.PyArray_DATA(coef) if ready or few
                          else tile.zeros(rows.columns * width))
    cdef const double* done = results if link > WINNERS else tile.scores
    cdef Py_ssize_t stride = size if width == 1 else width
    cdef double poison = 0
    cdef char* target
    cdef Row row
    for k in range(outputs):
        intercepts[k] = entry(intercept, k % len(intercept) * cnp.PyArray_STRIDE(intercept, 0))
    with nogil:
        for j in range(0 if ready or few else rows.columns):
            for k in range(outputs):
                model[j * width + k] = entry(coef, k * down + j * across)
        while tile.advance(stop):
            if ready or not few:
                tile.score(model, intercepts, 1)
            for i in range(tile.count if few and not ready else 0):
                row = tile.row(i)
                memcpy(tile.scores + i * width, intercepts, width * sizeof(double))
                for j in range(row.size):
                    at = row.columns[j] * across
                    for k in range(outputs):
                        tile.scores[i * width + k] += row.values[j] * entry(coef, k * down + at)
            for i in range(tile.count if offset is not None else 0):
                for k in range(outputs):
                    tile.scores[i * width + k] += offsets[tile.position + i, k]
            poison += 0 * sum_of(tile.scores, tile.count * width)
            target = cnp.PyArray_BYTES(out) + tile.position * size * cnp.PyArray_ITEMSIZE(out)
            if link == WINNERS:
                pick_winners(tile, <Py_ssize_t*>target)
                continue
            if link > WINNERS:
                probabilities(link, tile, results, results + room)
            for i in range(tile.count * width if link == EXPONENTIALS else 0):
                tile.scores[i] = exp(tile.scores[i])
            if kind == cnp.NPY_FLOAT:
                copy_out(<float*>target, done, tile.count, size, stride)
            else:
                copy_out(<double*>target, done, tile.count, size, stride)
    return out if poison == 0 else None
