# Dual coordinate ascent: each row in turn gets the slope that is best given all the others.

cpdef enum Slot:  # what is kept for each row
    SLOPE, LANDING, CONJUGATE, ROOM, SLOTS


def dual_pass(Examples examples not None, Loss loss not None, Order order not None,
              Py_ssize_t start, Py_ssize_t stop, double[:, ::1] state not None,
              double[::1] total not None, double[::1] model not None, double gain,
              double intercept_gain, double threshold, double lowest, const double[::1] shift):
    """Visit rows start to stop. `total` moves by -gain * weight * row * (its change of slope).

    `model` is `total` shrunk by `threshold` and kept over `lowest`; it may be the same array.
    ROOM is how far a row's score can move before its slope must. Returns weighted sums over the
    rows as they were met: the loss, the duality gap, the squared moves of the scores, the weight of
    the rows that moved; and a number that is 0 if all scores were finite.
    """
    cdef Py_ssize_t i, j, at, columns = examples.rows.columns
    if (examples.outputs != 1 or state.shape[0] != examples.count or state.shape[1] != SLOTS
            or not total.shape[0] == model.shape[0] == columns + 1
            or shift is not None and shift.shape[0] != columns):
        raise ValueError("a buffer does not match the rows")
    cdef LossTile tile = LossTile.__new__(LossTile)
    tile.attach(examples, order, start, stop, address(shift), True)
    cdef Formula f = loss.formula
    cdef double landings[TILE]
    cdef double score, slope, change, reach, weight, value = 0, gap = 0, moves = 0, moved = 0
    cdef bint shrinks = &total[0] != &model[0]
    cdef double* kept
    cdef Row row
    with nogil:
        while tile.next(stop):
            for i in range(tile.count):
                tile.prefetch_entries(i)
                prefetch(&state[tile.coming[i], 0])
                row, kept, weight = tile.row(i), &state[tile.ids[i], 0], tile.weights[i]
                score = tile.scores[i] = dot(row, &model[0]) + model[columns] + tile.offsets[i]
                gap += weight * (kept[<int>CONJUGATE] - kept[<int>SLOPE] * score)
                reach = weight * (gain * inner(row.values, row.values, row.size) + intercept_gain)
                landings[i] = kept[<int>LANDING] if kept[<int>SLOPE] else score
                slope = implicit_slope(f, score + reach * kept[<int>SLOPE], tile.targets[i], reach,
                                       &landings[i])
                change = weight * (kept[<int>SLOPE] - slope)
                kept[<int>SLOPE], kept[<int>LANDING], kept[<int>ROOM] = slope, landings[i], 0
                if change == 0:
                    kept[<int>ROOM] = room(f, score, tile.targets[i], slope)
                    continue
                moves += weight * (landings[i] - score) * (landings[i] - score)
                moved += weight
                add_row(row, gain * change, &total[0])
                model[columns] = total[columns] = total[columns] + intercept_gain * change
                for j in range(row.size if shrinks else 0):
                    at = column_of(row, j)
                    model[at] = larger(shrink(total[at], threshold), lowest)
            value += tile.assess(f, tile.scores)
            all_terms(f, tile.count, 1, 1, landings, tile.targets, tile.values, tile.slopes,
                      tile.curvatures)
            for i in range(tile.count):
                kept = &state[tile.ids[i], 0]
                kept[<int>CONJUGATE] = kept[<int>SLOPE] * landings[i] - tile.values[i]
    return np.array([value, value + gap, moves, moved, tile.poison])
