# A matrix as kernels see it, and the one way they read it.

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    TILE = 256  # the most rows that a reader holds at once

cdef struct Row:
    const double* values  # a dense row is followed by zeros up to its padded size
    const int32_t* columns  # NULL for a dense row
    Py_ssize_t size


cdef inline bint is_plain(cnp.ndarray array, int kind, int ndim) noexcept:
    return (cnp.PyArray_TYPE(array) == kind and cnp.PyArray_NDIM(array) == ndim
            and cnp.PyArray_ISBEHAVED_RO(array))


cdef inline bint holds_reals(cnp.ndarray array, int ndim) noexcept:
    return is_plain(array, cnp.NPY_DOUBLE, ndim) or is_plain(array, cnp.NPY_FLOAT, ndim)


cdef inline double entry(cnp.ndarray array, Py_ssize_t at) noexcept nogil:
    if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT:
        return (<const float*>(cnp.PyArray_BYTES(array) + at))[0]
    return (<const double*>(cnp.PyArray_BYTES(array) + at))[0]


@cython.final
@cython.no_gc
cdef class Rows:
    """A float32 or float64 matrix, dense with any strides or CSR, that is safe to read."""

    cdef readonly cnp.ndarray values, indices, starts
    cdef readonly Py_ssize_t count, columns, entries
    cdef readonly bint sparse, single, ordered
    cdef const char* data
    cdef const char* index_data
    cdef const char* start_data
    cdef Py_ssize_t row_stride, column_stride, item, index_item, longest

    cdef void hold(self, cnp.ndarray values) noexcept:
        self.values, self.data = values, <char*>cnp.PyArray_DATA(values)
        self.single = cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT
        self.item = 4 if self.single else 8

    cdef inline Py_ssize_t start(self, Py_ssize_t row) noexcept nogil:
        if self.index_item == 4:
            return (<const int32_t*>self.start_data)[row]
        return (<const int64_t*>self.start_data)[row]


cpdef Rows dense_rows(X):
    """X as rows, or None unless it is a plain two-dimensional array of floats."""
    if not (cnp.PyArray_CheckExact(X) and holds_reals(<cnp.ndarray>X, 2)):
        return None
    cdef cnp.ndarray array = <cnp.ndarray>X
    cdef Rows rows = Rows.__new__(Rows)
    rows.hold(array)
    rows.count, rows.columns = cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1)
    rows.row_stride = cnp.PyArray_STRIDE(array, 0)
    rows.column_stride = cnp.PyArray_STRIDE(array, 1) if rows.columns > 1 else rows.item
    rows.entries, rows.longest = rows.count * rows.columns, rows.columns
    return rows


cdef bint is_sound(Rows rows, const index* indices, const index* starts) noexcept nogil:
    """Whether all positions are in range; notes the longest row, and if columns always rise."""
    cdef Py_ssize_t i, falls = 0, first = starts[0], last = starts[rows.count]
    cdef index lowest = 0, highest = 0
    if not 0 <= first <= last <= rows.entries:
        return False
    for i in range(rows.count):
        if not starts[i] <= starts[i + 1] <= last:
            return False
        rows.longest = max(rows.longest, starts[i + 1] - starts[i])
    if first < last:
        lowest = highest = indices[first]
    for i in range(first + 1, last):
        lowest, highest = min(lowest, indices[i]), max(highest, indices[i])
        falls += indices[i] <= indices[i - 1]
    for i in range(1, rows.count):  # a fall from one row to the next is in order
        if first < starts[i] < starts[i + 1]:
            falls -= indices[starts[i]] <= indices[starts[i] - 1]
    rows.entries, rows.ordered = last - first, falls == 0
    return lowest >= 0 and highest < rows.columns


def sparse_rows(cnp.ndarray values not None, cnp.ndarray indices not None,
                cnp.ndarray starts not None, Py_ssize_t columns):
    """CSR parts as rows, or None if they point outside the matrix."""
    cdef int kind = cnp.PyArray_TYPE(indices)
    if not (holds_reals(values, 1) and is_plain(indices, kind, 1) and is_plain(starts, kind, 1)
            and cnp.PyTypeNum_ISSIGNED(kind) and cnp.PyArray_ITEMSIZE(indices) >= 4
            and cnp.PyArray_IS_C_CONTIGUOUS(values) and cnp.PyArray_IS_C_CONTIGUOUS(indices)
            and cnp.PyArray_IS_C_CONTIGUOUS(starts) and len(starts) and columns < 1LL << 31):
        raise TypeError("CSR parts must be contiguous floats and 32-bit or 64-bit integers")
    cdef Rows rows = Rows.__new__(Rows)
    cdef bint sound
    rows.hold(values)
    rows.sparse, rows.indices, rows.starts = True, indices, starts
    rows.count, rows.columns = len(starts) - 1, columns
    rows.entries = min(len(values), len(indices))
    rows.index_data = <char*>cnp.PyArray_DATA(indices)
    rows.start_data = <char*>cnp.PyArray_DATA(starts)
    rows.index_item = cnp.PyArray_ITEMSIZE(indices)
    with nogil:
        if rows.index_item == 4:
            sound = is_sound(rows, <const int32_t*>rows.index_data, <const int32_t*>rows.start_data)
        else:
            sound = is_sound(rows, <const int64_t*>rows.index_data, <const int64_t*>rows.start_data)
    return rows if sound else None


cdef inline void copy_line(output out, const real* values, Py_ssize_t size,
                           const char* ahead) noexcept nogil:
    cdef Py_ssize_t j, whole = whole_vectors(size)
    for j from 0 <= j < whole by LANES:
        prefetch(ahead + j * sizeof(real))
        store(out + j, load(values + j))
    if whole < size:
        store(out + whole, load_first(values + whole, size - whole))


cdef inline void transpose(output out, Py_ssize_t stride, const real* corner, Py_ssize_t step,
                           Py_ssize_t ahead) noexcept nogil:
    """Copy PAD rows of PAD columns out of column-major data; compilers make shuffles of it."""
    cdef double block[PAD * PAD]
    cdef Py_ssize_t i, j
    for j in range(PAD):
        prefetch(corner + j * step + ahead)
    for i in range(PAD):
        for j in range(PAD):
            block[i * PAD + j] = corner[j * step + i]
    for i in range(PAD):
        memcpy(out + i * stride, &block[i * PAD], LINE)


cdef void pack(Rows rows, const real* data, const Py_ssize_t* ids, const Py_ssize_t* coming,
               Py_ssize_t count, double* out) noexcept nogil:
    """Copy dense rows of any layout into padded lines of doubles."""
    cdef Py_ssize_t down = rows.row_stride // rows.item, across = rows.column_stride // rows.item
    cdef Py_ssize_t i, j, k, left, stride = padded(rows.columns), group, ahead
    cdef bint neighbours
    if across == 1:
        for i in range(count):
            copy_line(out + i * stride, data + ids[i] * down, rows.columns,
                      <const char*>(data + coming[i] * down))
        return
    for group from 0 <= group < rows.columns by PAD:
        left = max(0, min(group, rows.columns - PAD))  # the last group overlaps the one before
        for i from 0 <= i < count by PAD:
            neighbours = down == 1 and i + PAD <= count and rows.columns >= PAD
            for k in range(1, PAD if neighbours else 0):
                neighbours &= ids[i + k] == ids[i] + k
            if neighbours:
                k = i + 8 * PAD - 1
                ahead = ids[k] if k < count else ids[k % count] + PAD * across
                transpose(out + i * stride + left, stride, data + ids[i] + left * across, across,
                          ahead - ids[i])
                continue
            for k in range(i, min(i + PAD, count)):
                for j in range(group, min(group + PAD, rows.columns)):
                    out[k * stride + j] = data[ids[k] * down + j * across]


cdef class Reader(Task):
    """Walks over rows a tile at a time.

    Dense rows are read where they lie if each is contiguous and unshifted. Others are packed,
    a window at a time. `row` gives any of them as doubles.
    """

    cdef Rows rows
    cdef Order order
    cdef const Py_ssize_t* listed
    cdef const double* shift  # subtracted from every row
    cdef Py_ssize_t position, stop, total, count, capacity, columns, stride, window, packed_from
    cdef Py_ssize_t* ids  # the tile's row numbers
    cdef Py_ssize_t* coming  # for each, a later row to prefetch
    cdef const char** lines  # where each dense row of the tile starts
    cdef const char** ahead
    cdef bint sparse, single, packs, by_column
    cdef double* packed
    cdef double* line
    cdef int32_t* line_columns
    cdef int32_t* shifted  # the columns of sparse rows that have a shift
    cdef Py_ssize_t shifted_count
    cdef double* dense_line

    cdef int open(self, Rows rows, Order order, Py_ssize_t start, Py_ssize_t stop,
                  Py_ssize_t capacity, const double* shift, bint may_read_columns) except -1:
        self.total = rows.count if order is None else order.size
        if not 0 <= start <= stop <= self.total or order is not None and order.limit > rows.count:
            raise IndexError("rows out of range")
        self.rows, self.order, self.position, self.stop = rows, order, start, stop
        self.sparse, self.columns, self.stride = rows.sparse, rows.columns, padded(rows.columns)
        self.shift, self.packed_from = shift, -1
        if order is not None:
            self.listed, self.window = <Py_ssize_t*>cnp.PyArray_DATA(order.rows), order.window
        cdef bint strided = not rows.sparse and rows.column_stride != rows.item
        self.by_column = (may_read_columns and strided and rows.row_stride == rows.item
                          and order is None and shift == NULL)
        self.packs = (strided or shift != NULL) and not (self.by_column or rows.sparse)
        self.single = rows.single and not self.packs
        if strided:  # columns are read in long pieces
            capacity = TILE if self.by_column else max(capacity, min(64, (1 << 19) // self.stride))
        self.capacity = max(1, min(capacity, TILE, stop - start))
        cdef Py_ssize_t slots = padded(TILE if self.by_column else self.capacity) + PAD
        cdef Py_ssize_t j, longest = padded(rows.longest)
        if rows.sparse and shift != NULL:
            self.shifted = <int32_t*>self.reserve(self.columns)
            for j in range(self.columns):
                self.shifted[self.shifted_count] = j
                self.shifted_count += shift[j] != 0
            longest = padded(rows.longest + self.shifted_count)
            self.dense_line = self.zeros(self.columns)
        self.line = self.reserve(2 * longest + 4 * slots)
        memset(self.line, 0, 2 * longest * sizeof(double))
        self.line_columns = <int32_t*>(self.line + longest)
        self.ids = <Py_ssize_t*>(self.line + 2 * longest)
        self.coming = self.ids + slots
        self.lines = <const char**>(self.coming + slots)
        self.ahead = self.lines + slots
        if self.packs:
            self.packed = self.zeros(max(self.window, self.capacity) * self.stride)
        return 0

    @cython.final
    cdef bint advance(self, Py_ssize_t stop) noexcept nogil:
        """Move to the next tile before position `stop`, if there is one."""
        self.position += self.count
        cdef Py_ssize_t i, at = self.position, count = min(self.capacity, stop - at)
        cdef Py_ssize_t first = at, size = count, short, last = self.total - 1
        cdef Py_ssize_t size_of_row = max(LINE, self.rows.entries * self.rows.item // (last + 1))
        cdef Py_ssize_t lead = 2 + 4096 // size_of_row
        cdef const Py_ssize_t* mix = NULL
        cdef const Py_ssize_t* listed = self.listed
        cdef Py_ssize_t* ids = self.ids
        cdef Py_ssize_t* coming = self.coming
        self.count = max(count, 0)
        if count <= 0:
            return False
        if self.window:
            short = self.total % self.window
            first = 0 if at < short else at - (at - short) % self.window
            size = short if at < short else self.window
            mix = &self.order.mix[0] + (self.window if at < short else 0) + at - first
            count = self.count = min(count, first + size - at)
            for i in range(count):
                ids[i] = listed[first + mix[i]]
            if size_of_row * self.window <= 1 << 19:  # fetch the next window, run by run
                for i in range(count):
                    coming[i] = listed[min(at + i + self.window, last)]
            else:
                for i in range(count):
                    coming[i] = listed[first + mix[min(i + lead, first + size - at - 1)]]
        elif listed != NULL:
            for i in range(count):
                ids[i], coming[i] = listed[at + i], listed[min(at + i + lead, last)]
        else:
            for i in range(count):
                ids[i], coming[i] = at + i, min(at + i + lead + 2, last)
        if self.packs:
            self.point_at_packed(first, size, mix)
        elif not self.sparse and not self.by_column:
            self.point_at_rows()
        return True

    @cython.final
    cdef inline void point_at_rows(self) noexcept nogil:
        cdef Py_ssize_t i, stride = self.rows.row_stride
        cdef const char* data = self.rows.data
        for i in range(self.count):
            self.lines[i] = data + self.ids[i] * stride
            self.ahead[i] = data + self.coming[i] * stride

    @cython.final
    cdef void point_at_packed(self, Py_ssize_t first, Py_ssize_t size,
                              const Py_ssize_t* mix) noexcept nogil:
        cdef const Py_ssize_t* ids = self.ids
        cdef const Py_ssize_t* coming = self.coming
        cdef Py_ssize_t i
        if mix != NULL:
            ids = self.listed + first
            coming = ids + min(4, self.total - first - size)
        if first != self.packed_from:
            self.packed_from = first
            if self.rows.single:
                pack(self.rows, <const float*>self.rows.data, ids, coming, size, self.packed)
            else:
                pack(self.rows, <const double*>self.rows.data, ids, coming, size, self.packed)
            for i in range(size if self.shift != NULL else 0):
                add_multiple(self.packed + i * self.stride, self.shift, -1, self.columns)
        for i in range(self.count):
            self.lines[i] = <char*>(self.packed + (i if mix == NULL else mix[i]) * self.stride)
        for i in range(self.count):
            self.ahead[i] = self.lines[min(i + 2, self.count - 1)]

    @cython.final
    cdef inline void copy_row(self, Py_ssize_t i, double* out) noexcept nogil:
        if self.single:
            copy_line(out, <const float*>self.lines[i], self.columns, self.ahead[i])
        else:
            copy_line(out, <const double*>self.lines[i], self.columns, self.ahead[i])

    @cython.final
    cdef inline void prefetch_entries(self, Py_ssize_t i) noexcept nogil:
        """Sparse rows in a shuffled order need fetching ahead; the processor sees to the rest."""
        if self.listed == NULL or not self.sparse:
            return
        prefetch(self.rows.start_data + self.coming[min(i + 4, self.count - 1)]
                 * self.rows.index_item)
        cdef Py_ssize_t j, first = self.rows.start(self.coming[i])
        cdef Py_ssize_t last = min(self.rows.start(self.coming[i] + 1), first + 256)
        for j from first * self.rows.item <= j < last * self.rows.item + LINE by LINE:
            prefetch(self.rows.data + j)
        for j from first * self.rows.index_item <= j < last * self.rows.index_item + LINE by LINE:
            prefetch(self.rows.index_data + j)

    @cython.final
    cdef inline Row row(self, Py_ssize_t i) noexcept nogil:
        """Row i of the tile, valid until the next call."""
        if not self.sparse:
            if self.packs:
                return Row(<const double*>self.lines[i], NULL, self.columns)
            self.copy_row(i, self.line)
            return Row(self.line, NULL, self.columns)
        cdef Py_ssize_t j, first = self.rows.start(self.ids[i])
        cdef Row row = Row(self.line, self.line_columns, self.rows.start(self.ids[i] + 1) - first)
        if self.single:
            copy_line(self.line, <const float*>self.rows.data + first, row.size, self.rows.data)
        else:
            row.values = <const double*>self.rows.data + first
        if self.rows.index_item == 4:
            row.columns = <const int32_t*>self.rows.index_data + first
        else:
            for j in range(row.size):
                self.line_columns[j] = (<const int64_t*>self.rows.index_data)[first + j]
        return self.shift_entries(row) if self.shifted_count else row

    @cython.final
    cdef Row shift_entries(self, Row row) noexcept nogil:
        """A sparse row less the shift: its other entries, then one for each shifted column."""
        cdef Py_ssize_t j, column, size = 0
        for j in range(row.size):
            column = row.columns[j]
            if self.shift[column] != 0:
                self.dense_line[column] = row.values[j]
            else:
                self.line[size], self.line_columns[size] = row.values[j], column
                size += 1
        for j in range(self.shifted_count):
            column = self.line_columns[size + j] = self.shifted[j]
            self.line[size + j] = self.dense_line[column] - self.shift[column]
            self.dense_line[column] = 0
        return Row(self.line, self.line_columns, size + self.shifted_count)


cdef inline Py_ssize_t column_of(Row row, Py_ssize_t j) noexcept nogil:
    return j if row.columns == NULL else row.columns[j]
