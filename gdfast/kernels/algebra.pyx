# Small dense algebra between passes. LAPACK through NumPy has no triangular solve, rejects a
# semidefinite matrix, and leaves threads spinning on the cores that the next pass needs.

def inner_product(cnp.ndarray a not None, cnp.ndarray b not None):
    """The sum of a * b, for contiguous float64 arrays of one size."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(a)
    if not (cnp.PyArray_TYPE(a) == cnp.PyArray_TYPE(b) == cnp.NPY_DOUBLE
            and cnp.PyArray_ISCARRAY_RO(a) and cnp.PyArray_ISCARRAY_RO(b)
            and cnp.PyArray_SIZE(b) == size):
        raise ValueError("contiguous float64 arrays of one size are needed")
    return inner(<double*>cnp.PyArray_DATA(a), <double*>cnp.PyArray_DATA(b), size)


def matrix_times(const double[:, ::1] matrix not None, const double[::1] vector not None):
    if matrix.shape[1] != vector.shape[0]:
        raise ValueError("the matrix does not match the vector")
    cdef double[::1] out = np.empty(matrix.shape[0])
    cdef Py_ssize_t i
    for i in range(matrix.shape[0]):
        out[i] = inner(&matrix[i, 0], &vector[0], vector.shape[0])
    return out.base


def solve_definite(const double[:, ::1] matrix not None, const double[::1] vector not None,
                   double least):
    """matrix^-1 @ vector by Cholesky, or None if a pivot is under `least` of its diagonal entry.

    An all-zero row and column solve to zero.
    """
    cdef Py_ssize_t i, j, count, size = vector.shape[0], stride = padded(size)
    if not matrix.shape[0] == matrix.shape[1] == size:
        raise ValueError("the matrix does not match the vector")
    cdef Workspace space = Workspace.__new__(Workspace)
    cdef double* factor = space.zeros((size + 3) * stride)
    cdef double* inverses = factor + size * stride
    cdef double* sums = inverses + stride
    cdef const double** lines = <const double**>(sums + stride)
    cdef double[::1] x = np.empty(size)
    cdef double pivot
    cdef bint definite = True
    with nogil:
        for i in range(size):
            lines[i] = factor + i * stride
        for j in range(size):
            count = size - j
            dot_lines(lines + j, <const char**>lines + j, count, j, lines[j], sums, 0)
            pivot = matrix[j, j] - sums[0]
            if matrix[j, j] != 0 or vector[j] != 0:
                definite = pivot > least * matrix[j, j] > 0
                if not definite:
                    break
                inverses[j] = 1 / sqrt(pivot)
            for i in range(1, count):
                factor[(j + i) * stride + j] = (matrix[j, j + i] - sums[i]) * inverses[j]
            x[j] = (vector[j] - inner(lines[j], &x[0], j)) * inverses[j]
        for j in range(size - 1 if definite else -1, -1, -1):
            x[j] *= inverses[j]
            add_multiple(&x[0], lines[j], -x[j], j)
    return x.base if definite else None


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


def add_scaled(cnp.ndarray total not None, cnp.ndarray values not None, double factor):
    """total += factor * values, with no temporary array."""
    cdef double[::1] out = total.reshape(-1)
    cdef const double[::1] terms = values.reshape(-1)
    if out.shape[0] != terms.shape[0] or not cnp.PyArray_ISCARRAY(total):
        raise ValueError("contiguous float64 arrays of one size are needed")
    with nogil:
        add_multiple(&out[0], &terms[0], factor, out.shape[0])
