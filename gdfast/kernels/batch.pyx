# Batch descent: the loss and its derivatives, summed over a block of rows that is read once.

cpdef enum Detail:
    VALUE, GRADIENT, DIAGONAL


cdef inline const double* address(const double[::1] values) noexcept:
    return NULL if values is None else &values[0]


cdef int check_model(const double[:, ::1] model, Examples examples) except -1:
    if (model.shape[0] != examples.rows.columns + 1
            or model.shape[1] != width_for(examples.outputs)):
        raise ValueError("the model does not match the rows")
    return 0


cdef inline void gather_diagonal(LossTile tile, Formula formula, double* first,
                                 double* second) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(tile.count * tile.width if formula.family == SOFTMAX else 0):
        tile.curvatures[i] *= 1 - tile.curvatures[i]
    tile.weigh(tile.curvatures)
    tile.gather(tile.curvatures, first, False)
    tile.gather(tile.curvatures, second, True)


cdef inline void add_halo(Formula f, Py_ssize_t size, input scores, input targets,
                          output curvatures, double height, double narrowness) noexcept nogil:
    """Lend curvature to rows on a straight piece of the loss: the nearer a bend, the more."""
    cdef Py_ssize_t i
    cdef double away
    for i in range(size):
        away = 1 + narrowness * room(f, scores[i], targets[i],
                                     piecewise(f, scores[i], targets[i]).slope)
        curvatures[i] = larger(curvatures[i], height * f.steepness / (away * away))


def evaluate(Examples examples not None, Loss loss not None, const double[:, ::1] model not None,
             Detail detail, Py_ssize_t start, Py_ssize_t stop, Order order=None,
             const double[::1] shift=None, double softness=0, double halo=0,
             double halo_width=1, Gram gram=None, double[:, ::1] scores=None):
    """Weighted sums over rows start to stop of the order; the model's last row is the intercept.

    Returns (totals, sums). totals: the loss; the loss at this softness; the part of the loss that
    the softened slopes cannot account for; a number that is 0 if all scores were finite; a
    spare; and whether `gram` skipped rows. sums stacks, as far as `detail` asks, the gradient and each column's first and second moment under
    the curvature. `gram` gains the curvature matrix, and `scores` receives the scores.
    """
    check_model(model, examples)
    cdef Py_ssize_t i, columns = examples.rows.columns, width = model.shape[1]
    if (shift is not None and shift.shape[0] != columns
            or scores is not None and (scores.shape[0], scores.shape[1]) != (stop - start, width)
            or gram is not None and (gram.classes != examples.outputs or columns != (
                gram.columns if gram.places is None else gram.places.shape[0]))):
        raise ValueError("a buffer does not match the rows")
    cdef LossTile tile = LossTile.__new__(LossTile)
    tile.attach(examples, order, start, stop, address(shift), False,
                0, 0, gram is None and detail < DIAGONAL)
    cdef Py_ssize_t size = (columns + 1) * width, layers = (0, 1, 3)[<int>detail]
    cdef cnp.ndarray sums = aligned_zeros(layers * (columns + 1), width)
    cdef double* gradient = <double*>cnp.PyArray_DATA(sums)
    cdef Formula formula = loss.formula, soft = softened(formula, softness)
    cdef bint smoothed = formula.family == PIECEWISE and soft.softness > formula.softness
    cdef double exact = 0, value = 0, squares = 0
    with nogil:
        while tile.next(stop):
            tile.predict(&model[0, 0], &model[columns, 0], 1)
            if smoothed:
                exact += tile.assess(formula, tile.scores)
            value += tile.assess(soft, tile.scores)
            if smoothed:
                for i in range(tile.count * width):
                    tile.values[i] = tile.slopes[i] / tile.weights[i] if tile.weights[i] > 0 else 0
                squares += inner(tile.values, tile.slopes, tile.count * width)
            if detail >= GRADIENT:
                tile.gather(tile.slopes, gradient, False)
            if halo > 0:
                add_halo(soft, tile.count * width, tile.scores, tile.targets, tile.curvatures,
                         halo, 1 / halo_width)
            if gram is not None:
                gram.add_tile(tile)
            if detail == DIAGONAL:
                gather_diagonal(tile, formula, gradient + size, gradient + 2 * size)
            if scores is not None:
                memcpy(&scores[tile.position - start, 0], tile.scores,
                       tile.count * width * sizeof(double))
        if gram is not None:
            gram.finish()
    exact = exact if smoothed else value
    slack = exact - value - (soft.softness - formula.softness) * squares / 2
    return np.array([exact, value, slack, tile.poison, 0, gram is not None and gram.sampled]), sums


def row_losses(Examples examples not None, Loss loss not None, const double[:, ::1] model not None,
               Order order, const double[::1] shift):
    """Each row's loss, unweighted unless its weight is 0; NaN if a score is not finite."""
    check_model(model, examples)
    cdef Py_ssize_t i, columns = examples.rows.columns, width = model.shape[1]
    cdef Py_ssize_t count = examples.count if order is None else order.size
    if shift is not None and shift.shape[0] != columns:
        raise ValueError("a buffer does not match the rows")
    cdef LossTile tile = LossTile.__new__(LossTile)
    tile.attach(examples, order, 0, count, address(shift), False)
    cdef double[::1] losses = np.empty(count)
    cdef double weight
    with nogil:
        while tile.next(count):
            tile.predict(&model[0, 0], &model[columns, 0], 1)
            tile.assess(loss.formula, tile.scores)
            for i in range(tile.count):
                weight = larger(tile.weights[i * width], 1e-300)
                losses[tile.position + i] = tile.poison + (
                    tile.values[i] if width == 1 else sum_of(tile.values + i * width, width)) / weight
    return losses.base


def slopes_along(Examples examples not None, Loss loss not None, const double[:, ::1] scores not None,
                 const double[:, ::1] changes not None, const double[::1] steps not None,
                 double softness, Py_ssize_t start, Py_ssize_t stop, Order order=None):
    """The derivative of the weighted loss at scores + step * changes, for each step."""
    cdef Py_ssize_t i, s, size, width = width_for(examples.outputs)
    if not (scores.shape[0] == changes.shape[0] == stop - start
            and scores.shape[1] == changes.shape[1] == width):
        raise ValueError("the scores do not match the rows")
    cdef LossTile tile = LossTile.__new__(LossTile)
    tile.attach(examples, order, start, stop, NULL, True)
    cdef double[::1] slopes = np.zeros(steps.shape[0])
    cdef const double* base
    cdef const double* change
    cdef Formula formula = softened(loss.formula, softness)
    with nogil:
        while tile.next(stop):
            size = tile.count * width
            base, change = &scores[tile.position - start, 0], &changes[tile.position - start, 0]
            for s in range(steps.shape[0]):
                for i in range(size):
                    tile.scores[i] = base[i] + steps[s] * change[i]
                tile.assess(formula, tile.scores)
                slopes[s] += inner(tile.slopes, change, size)
    return slopes.base
