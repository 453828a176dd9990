# Small dense algebra between passes. LAPACK through NumPy has no triangular solve, rejects a
# semidefinite matrix, and leaves threads spinning on the cores that the next pass needs.

cdef double* doubles_of(cnp.ndarray array, Py_ssize_t size) except NULL:
    if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)
            and cnp.PyArray_SIZE(array) == size):
        raise ValueError("contiguous float64 arrays of matching sizes are needed")
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray empty_like(cnp.ndarray array):
    return cnp.PyArray_EMPTY(cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array), cnp.NPY_DOUBLE, 0)


def inner_product(cnp.ndarray a not None, cnp.ndarray b not None):
    """The sum of a * b."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(a)
    return inner(doubles_of(a, size), doubles_of(b, size), size)


def add_scaled(cnp.ndarray total not None, cnp.ndarray values not None, double factor):
    """total += factor * values, with no temporary array."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(total)
    if not cnp.PyArray_ISWRITEABLE(total):
        raise ValueError("the total is read-only")
    add_multiple(doubles_of(total, size), doubles_of(values, size), factor, size)


def matrix_times(cnp.ndarray matrix not None, cnp.ndarray vector not None):
    """A square matrix times a vector of any shape, in that shape."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(vector)
    cdef const double* entries = doubles_of(matrix, size * size)
    cdef const double* x = doubles_of(vector, size)
    cdef cnp.ndarray result = empty_like(vector)
    cdef double* out = doubles_of(result, size)
    for i in range(size):
        out[i] = inner(entries + i * size, x, size)
    return result


def solve_definite(cnp.ndarray matrix not None, cnp.ndarray vector not None, double least,
                   double ridge=0, Py_ssize_t ridged=0):
    """Solve by Cholesky, with `ridge` added to the first `ridged` entries of the diagonal.

    None if a pivot is under `least` of its diagonal entry. An all-zero row solves to zero.
    """
    cdef Py_ssize_t i, j, count, size = cnp.PyArray_SIZE(vector), stride = padded(size)
    cdef const double* entries = doubles_of(matrix, size * size)
    cdef const double* right = doubles_of(vector, size)
    cdef Workspace space = Workspace.__new__(Workspace)
    cdef double* factor = space.reserve((size + 3) * stride)
    cdef double* inverses = factor + size * stride
    cdef double* sums = inverses + stride
    cdef const double** lines = <const double**>(sums + stride)
    cdef cnp.ndarray result = empty_like(vector)
    cdef double* x = doubles_of(result, size)
    cdef double diagonal
    cdef Lines below
    cdef bint definite = True
    with nogil:
        for i in range(size):
            lines[i] = factor + i * stride
        for j in range(size):
            count, diagonal = size - j, entries[j * size + j] + (ridge if j < ridged else 0)
            below = Lines(<const char**>lines + j, <const char**>lines + j, NULL, count, j, False)
            dot_lines(below, lines[j], sums, False)
            inverses[j] = 0
            if diagonal != 0 or right[j] != 0:
                definite = diagonal - sums[0] > least * diagonal > 0
                if not definite:
                    break
                inverses[j] = 1 / sqrt(diagonal - sums[0])
            for i in range(1, count):
                factor[(j + i) * stride + j] = (entries[j * size + j + i] - sums[i]) * inverses[j]
            x[j] = (right[j] - inner(lines[j], x, j)) * inverses[j]
        for j in range(size - 1 if definite else -1, -1, -1):
            x[j] *= inverses[j]
            add_multiple(x, lines[j], -x[j], j)
    return result if definite else None


def coordinate_sweeps(const double[:, ::1] matrix not None, double[::1] gradient not None,
                      double[::1] x not None, double l1, double lowest, double enough, int sweeps):
    """Lower a quadratic plus l1 * |x|, one coordinate at a time, keeping its gradient current.

    Returns whether a sweep gained less than `enough` times what all had gained.
    """
    cdef Py_ssize_t j, size = x.shape[0]
    if not matrix.shape[0] == matrix.shape[1] == gradient.shape[0] == size:
        raise ValueError("the matrix does not match the vectors")
    cdef double curvature, after, change, gain = 0, total = 0
    with nogil:
        for _ in range(sweeps):
            gain = 0
            for j in range(size):
                curvature = matrix[j, j]
                if curvature > 0:
                    after = larger(shrink(x[j] - gradient[j] / curvature, l1 / curvature), lowest)
                else:
                    after = 0 if fabs(gradient[j]) < l1 else x[j]
                change = after - x[j]
                if change != 0:
                    gain += curvature * change * change
                    add_multiple(&gradient[0], &matrix[j, 0], change, size)
                    x[j] = after
            total += gain
            if gain <= enough * total:
                break
    return gain <= enough * total
