# Quick looks at rows, before any solver runs.

def repeats_a_column(Rows rows not None):
    """Whether some sparse row stores one column twice."""
    cdef Reader reader = Reader.__new__(Reader)
    reader.open(rows, None, 0, rows.count, TILE, NULL, False)
    cdef Py_ssize_t[::1] seen_in = np.zeros(rows.columns, np.intp)  # untouched pages cost nothing
    cdef Py_ssize_t i, j
    cdef Row row
    cdef bint repeats = False
    with nogil:
        while reader.advance(reader.stop):
            for i in range(reader.count):
                row = reader.row(i)
                for j in range(row.size):
                    repeats |= seen_in[column_of(row, j)] == reader.ids[i] + 1
                    seen_in[column_of(row, j)] = reader.ids[i] + 1
    return repeats


cdef inline bint is_near(double value, double other) noexcept nogil:
    return fabs(value - other) < 0.005 * fabs(other)


cdef bint strays(Rows rows, Order among, Py_ssize_t column, double usual) noexcept nogil:
    """Whether a dense column ever leaves the neighbourhood of its usual value."""
    cdef Py_ssize_t i, row
    for i in range(rows.count if among is None else among.size):
        row = i if among is None else (<Py_ssize_t*>cnp.PyArray_DATA(among.rows))[i]
        if not is_near(entry(rows.values, row * rows.row_stride + column * rows.column_stride), usual):
            return True
    return False


def column_offsets(Rows rows not None, Order sample not None, Order among=None):
    """For columns whose values in the sample dwarf their spread, one such value; else 0.

    None if there is no such column. Subtracting these keeps products from cancelling. A column
    that is constant in the sample may just be a rare one, so it is followed through all rows.
    """
    if among is not None and among.limit > rows.count:
        raise IndexError("rows out of range")
    cdef Reader reader = Reader.__new__(Reader)
    reader.open(rows, sample, 0, sample.size, 8, NULL, False)
    cdef double* first = reader.zeros(3 * rows.columns)
    cdef double* near = first + rows.columns
    cdef double* equal = near + rows.columns
    cdef Py_ssize_t i, j, at
    cdef Row row
    while reader.advance(reader.stop):
        for i in range(reader.count):
            row = reader.row(i)
            for j in range(row.size):
                at = column_of(row, j)
                if reader.position + i == 0:
                    first[at] = row.values[j]
                near[at] += is_near(row.values[j], first[at])
                equal[at] += row.values[j] == first[at]
    cdef double[::1] offsets = None
    for j in range(rows.columns if sample.size else 0):
        if near[j] == sample.size and (
                rows.sparse or equal[j] < sample.size or not strays(rows, among, j, first[j])):
            if offsets is None:
                offsets = np.zeros(rows.columns)
            offsets[j] = first[j]
    return None if offsets is None else offsets.base


def squared_lengths(Examples examples not None, Order sample not None):
    """The mean squared length of the sample's rows."""
    cdef Reader reader = Reader.__new__(Reader)
    reader.open(examples.rows, sample, 0, sample.size, 8, NULL, False)
    cdef double total = 0
    cdef Py_ssize_t i
    cdef Row row
    while reader.advance(reader.stop):
        for i in range(reader.count):
            row = reader.row(i)
            total += inner(row.values, row.values, row.size)
    return total / max(sample.size, 1)


def all_finite(cnp.ndarray values not None):
    """Whether a vector of floats holds no NaN and no infinity."""
    if not holds_reals(values, 1):
        raise TypeError("a vector of floats is needed")
    cdef Py_ssize_t i, size = len(values), step = cnp.PyArray_STRIDE(values, 0), faults = 0
    cdef const double* doubles = <const double*>cnp.PyArray_DATA(values)
    if step == 8 and cnp.PyArray_TYPE(values) == cnp.NPY_DOUBLE:
        for i in range(size):
            faults += not fabs(doubles[i]) < INFINITY
    else:
        for i in range(size):
            faults += not fabs(entry(values, i * step)) < INFINITY
    return faults == 0
