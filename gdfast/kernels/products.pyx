# Products of rows with a model, for one row and for a tile.
# A model holds `width` numbers for each column: one, or its outputs padded to whole cache lines.

cdef inline double dot(Row row, const double* model) noexcept nogil:
    if row.columns == NULL:
        return inner(row.values, model, row.size)
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t j, whole = row.size & -4
    for j in range(0, whole, 4):
        a += row.values[j] * model[row.columns[j]]
        b += row.values[j + 1] * model[row.columns[j + 1]]
        c += row.values[j + 2] * model[row.columns[j + 2]]
        d += row.values[j + 3] * model[row.columns[j + 3]]
    for j in range(whole, row.size):
        a += row.values[j] * model[row.columns[j]]
    return (a + b) + (c + d)


cdef inline void add_row(Row row, double factor, double* model) noexcept nogil:
    cdef Py_ssize_t j
    if row.columns == NULL:
        add_multiple(model, row.values, factor, row.size)
    else:
        for j in range(row.size):
            model[row.columns[j]] += factor * row.values[j]


cdef inline void row_scores(Row row, const double* model, Py_ssize_t width, Py_ssize_t outputs,
                            double* scores) noexcept nogil:
    if width == 1:
        scores[0] = dot(row, model)
        return
    cdef vec sums[4]
    cdef Py_ssize_t j, k, u, whole = row.size & -4
    for k from 0 <= k < outputs by LANES:
        for u in range(4):
            sums[u] = splat(0)
        for j in range(0, whole, 4):
            for u in range(4):
                sums[u] += row.values[j + u] * load(model + column_of(row, j + u) * width + k)
        for j in range(whole, row.size):
            sums[0] += row.values[j] * load(model + column_of(row, j) * width + k)
        store(scores + k, (sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline inlined add_outer(Row row, const double* factors, Py_ssize_t width, Py_ssize_t outputs,
                              double* model, bint squared) noexcept nogil:
    """model += outer(row, factors), with the row's values squared if asked."""
    cdef Py_ssize_t j, k
    cdef double value
    cdef double* target
    if width == 1 and not squared:
        add_row(row, factors[0], model)
        return
    for j in range(row.size):
        value = row.values[j] * row.values[j] if squared else row.values[j]
        target = model + column_of(row, j) * width
        if width == 1:
            target[0] += value * factors[0]
        else:
            for k from 0 <= k < outputs by LANES:
                store(target + k, load(target + k) + value * load(factors + k))


cdef inline inlined dot_group(const real** lines, const char** ahead, Py_ssize_t size,
                              const double* vector, double* out, int pace,
                              int group) noexcept nogil:
    cdef vec sums[4]
    cdef vec part
    cdef Py_ssize_t j, u, whole = whole_vectors(size)
    for u in range(group):
        sums[u] = splat(0)
    for j from 0 <= j < whole by LANES:
        part = load(vector + j)
        for u in range(group):
            prefetch(ahead[u] + j * pace)
            sums[u] += part * load(lines[u] + j)
    if whole < size:
        part = load_first(vector + whole, size - whole)
        for u in range(group):
            prefetch(ahead[u] + size * pace - 1)
            sums[u] += part * load_first(lines[u] + whole, size - whole)
    for u in range(group):
        out[u] = lane_sum(sums[u])


cdef void dot_lines(const real** lines, const char** ahead, Py_ssize_t count, Py_ssize_t size,
                    const double* vector, double* out, int pace) noexcept nogil:
    """out[i] = lines[i] . vector, while `pace` bytes for each entry are fetched from `ahead`."""
    cdef Py_ssize_t i
    for i in range(0, count & -4, 4):
        dot_group(lines + i, ahead + i, size, vector, out + i, pace, 4)
    for i in range(count & -4, count):
        dot_group(lines + i, ahead + i, size, vector, out + i, pace, 1)


cdef inline inlined add_strip(const real** lines, const char** ahead, Py_ssize_t fetch_at,
                              Py_ssize_t count, Py_ssize_t at,
                              const double* factors, double* total, int vectors,
                              bint squared) noexcept nogil:
    cdef vec sums[4]
    cdef vec part
    cdef Py_ssize_t i, u
    for u in range(vectors):
        sums[u] = load(total + at + u * LANES)
    for i in range(count):
        for u from 0 <= u < <Py_ssize_t>(vectors * LANES * sizeof(real) // 2) by LINE:
            prefetch(ahead[i] + fetch_at + u)
        for u in range(vectors):
            part = load(lines[i] + at + u * LANES)
            if squared:
                part *= part
            sums[u] += factors[i] * part
    for u in range(vectors):
        store(total + at + u * LANES, sums[u])


cdef inline inlined add_edge(const real** lines, Py_ssize_t count, Py_ssize_t at, int size,
                             const double* factors, double* total, bint squared) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0), part
    cdef double lanes[LANES]
    cdef Py_ssize_t i
    for i in range(count):
        part = load_first(lines[i] + at, size)
        if squared:
            part *= part
        even, odd = odd, even + factors[i] * part
    store(lanes, even + odd)
    for i in range(size):
        total[at + i] += lanes[i]


cdef inline inlined add_lines(const real** lines, const char** ahead, Py_ssize_t count,
                              Py_ssize_t size,
                              const double* factors, double* total, bint squared) noexcept nogil:
    """total += sum of factors[i] * lines[i], while the second half of each line ahead is fetched."""
    cdef Py_ssize_t at = 0
    while at + 4 * LANES <= size:
        add_strip(lines, ahead, (size + at) * sizeof(real) // 2, count, at, factors, total, 4, squared)
        at += 4 * LANES
    if at + 2 * LANES <= size:
        add_strip(lines, ahead, (size + at) * sizeof(real) // 2, count, at, factors, total, 2, squared)
        at += 2 * LANES
    if at + LANES <= size:
        add_strip(lines, ahead, (size + at) * sizeof(real) // 2, count, at, factors, total, 1, squared)
        at += LANES
    if at < size:
        add_edge(lines, count, at, size - at, factors, total, squared)


cdef void add_any_lines(const char** lines, bint single, const char** ahead,
                         Py_ssize_t count, Py_ssize_t size,
                        const double* factors, double* total, bint squared) noexcept nogil:
    if single and squared:
        add_lines(<const float**>lines, ahead, count, size, factors, total, True)
    elif single:
        add_lines(<const float**>lines, ahead, count, size, factors, total, False)
    elif squared:
        add_lines(<const double**>lines, ahead, count, size, factors, total, True)
    else:
        add_lines(<const double**>lines, ahead, count, size, factors, total, False)


cdef inline void dot_any_lines(const char** lines, bint single, const char** ahead,
                               Py_ssize_t count, Py_ssize_t size, const double* vector,
                               double* out, bint half) noexcept nogil:
    """Memory is kept busy throughout if this fetches half of each line ahead, and `add_lines` half."""
    if single:
        dot_lines(<const float**>lines, ahead, count, size, vector, out, 4 >> half)
    else:
        dot_lines(<const double**>lines, ahead, count, size, vector, out, 8 >> half)


cdef struct Strided:
    const double* data
    Py_ssize_t down, across


cdef inline inlined product_block(double* out, Py_ssize_t out_stride, const double* left,
                                  Strided steps, const double* right, Py_ssize_t right_stride,
                                  Py_ssize_t depth, int rows, int vectors) noexcept nogil:
    cdef vec sums[8][2]
    cdef Py_ssize_t t, r, v
    for r in range(rows):
        for v in range(vectors):
            sums[r][v] = load(out + r * out_stride + v * LANES)
    for t in range(depth):
        for r in range(rows):
            for v in range(vectors):
                sums[r][v] += (left[r * steps.down + t * steps.across]
                               * load(right + t * right_stride + v * LANES))
    for r in range(rows):
        for v in range(vectors):
            store(out + r * out_stride + v * LANES, sums[r][v])


cdef inline inlined product_band(double* out, Py_ssize_t out_stride, const double* left,
                                 Strided steps, const double* right, Py_ssize_t right_stride,
                                 Py_ssize_t columns, Py_ssize_t depth, int rows) noexcept nogil:
    cdef Py_ssize_t k = 0
    while k + LANES < columns:
        product_block(out + k, out_stride, left, steps, right + k, right_stride, depth, rows, 2)
        k += 2 * LANES
    if k < columns:
        product_block(out + k, out_stride, left, steps, right + k, right_stride, depth, rows, 1)


cdef void add_product(double* out, Py_ssize_t out_stride, Strided left, const double* right,
                      Py_ssize_t right_stride, Py_ssize_t rows, Py_ssize_t columns,
                      Py_ssize_t depth, bint lower) noexcept nogil:
    """out += left @ right for a tile in cache, or just its lower triangle; lines are padded.

    NumPy's BLAS cannot be called without the GIL, and its threads would compete with ours.
    """
    cdef Py_ssize_t r = 0
    cdef int band = 8 if LANES == 8 else 4  # what the registers hold
    while r + band <= rows:
        product_band(out + r * out_stride, out_stride, left.data + r * left.down, left, right,
                     right_stride, r + band if lower else columns, depth, band)
        r += band
    while r < rows:
        product_band(out + r * out_stride, out_stride, left.data + r * left.down, left, right,
                     right_stride, r + 1 if lower else columns, depth, 1)
        r += 1


cdef class Tile(Reader):
    """A reader that multiplies its tile with models of a given number of outputs."""

    cdef Py_ssize_t outputs, width
    cdef bint gathers  # whether `gather` will follow each `score`
    cdef double* scores
    cdef double* block  # the tile as one matrix, for dense rows and several outputs

    cdef int prepare(self, Rows rows, Order order, Py_ssize_t start, Py_ssize_t stop,
                     Py_ssize_t outputs, const double* shift, bint row_by_row,
                     bint may_read_columns) except -1:
        self.outputs, self.width = outputs, width_for(outputs)
        cdef Py_ssize_t length = max(1, rows.entries // max(1, rows.count)), capacity = TILE
        if outputs > 1:
            capacity = max(1, min(64, (1 << 18) // max(length, self.width)))
        elif not row_by_row:  # still in the nearest cache when it is read again
            capacity = max(4, 12288 // (length * rows.item) & -4)
        self.open(rows, order, start, stop, capacity, shift, outputs == 1 and may_read_columns)
        self.scores = self.zeros(padded(self.capacity * self.width))
        if outputs > 1 and not (rows.sparse or row_by_row):
            self.block = self.zeros(self.capacity * self.stride)
        return 0

    @cython.final
    cdef inline Py_ssize_t point_at_columns(self, Py_ssize_t first, int most) noexcept nogil:
        cdef Py_ssize_t j, count = min(most, self.columns - first)
        for j in range(count):
            self.lines[j] = (self.rows.data + (first + j) * self.rows.column_stride
                             + self.position * self.rows.item)
            self.ahead[j] = self.lines[j] + TILE * self.rows.item
        return count

    @cython.final
    cdef void score(self, const double* model, const double* intercepts,
                    double scale) noexcept nogil:
        """scores = scale * tile @ model + intercepts."""
        cdef Py_ssize_t i, j, width = self.width
        cdef double* scores = self.scores
        if self.sparse:
            for i in range(self.count):
                self.prefetch_entries(i)
                row_scores(self.row(i), model, width, self.outputs, scores + i * width)
        elif width == 1 and not self.by_column:
            dot_any_lines(self.lines, self.single, self.ahead, self.count, self.columns, model,
                          scores, self.gathers and self.columns >= 64)
        else:
            memset(scores, 0, self.count * width * sizeof(double))
            if self.by_column:
                for j in range(0, self.columns, 8):
                    add_any_lines(self.lines, self.single, self.ahead, self.point_at_columns(j, 8), self.count,
                                  model + j, scores, False)
            else:
                for i in range(self.count):
                    self.copy_row(i, self.block + i * self.stride)
                add_product(scores, width, Strided(self.block, self.stride, 1), model, width,
                            self.count, self.outputs, self.columns, False)
        if width == 1:
            for i in range(self.count):
                scores[i] = scale * scores[i] + intercepts[0]
        else:
            for i in range(self.count):
                for j from i * width <= j < i * width + width by LANES:
                    store(scores + j, scale * load(scores + j) + load(intercepts + j - i * width))

    @cython.final
    cdef void gather(self, const double* factors, double* total, bint squared) noexcept nogil:
        """total += tile.T @ factors, after `score`; a last row of total takes the plain sums.

        With `squared`, the tile's values are squared first; that must be the tile's last use.
        """
        cdef Py_ssize_t i, j, count, width = self.width
        cdef double sums[TILE]
        if self.sparse:
            for i in range(self.count):
                if width == 1 and factors[i] == 0:
                    continue
                if squared:
                    add_outer(self.row(i), factors + i * width, width, self.outputs, total, True)
                else:
                    add_outer(self.row(i), factors + i * width, width, self.outputs, total, False)
        elif width > 1:
            for j in range(self.count * self.stride if squared else 0):
                self.block[j] *= self.block[j]
            add_product(total, width, Strided(self.block, 1, self.stride), factors, width,
                        self.columns, self.outputs, self.count, False)
        elif self.by_column:
            for j from 0 <= j < self.columns by TILE:
                count = self.point_at_columns(j, TILE)
                dot_any_lines(self.lines, self.single, self.ahead, count, self.count, factors, sums, True)
                add_multiple(total + j, sums, 1, count)
        else:
            add_any_lines(self.lines, self.single, self.ahead, self.count, self.columns, factors, total,
                          squared)
        total += self.columns * width
        if width == 1:
            total[0] += sum_of(factors, self.count)
        else:
            for i in range(self.count):
                add_multiple(total, factors + i * width, 1, width)
