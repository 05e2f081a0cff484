"""A matrix times a vector, on a row of processing elements (PEs)."""

from alluvion.dsl import grid
from alluvion.ir.types import Int, index, int8
from alluvion.library._schedules import default_for
from alluvion.schedule import Schedule


def pe_kernel[L, D, P](
    x_in: "int8[P, D // P * L]", y_in: "int8[P, D // P * L]", o: "int8[P, D // P]", p: index
):
    """The dot products of lane `p`, whose rows lie end to end."""
    rows, vectors = x_in[p].reshape(-1, L), y_in[p].reshape(-1, L)
    for d in range(D // P, name="l_loop"):
        dot: int8
        for l in range(L):
            dot += rows[d, l] * vectors[d, l]
        o[p, d] = dot


def int8xint8_mat_vec[L, D, P](x_in: "Int(8 * P)[D // P, L]", y_in: "int8[L]", out: "int8[D]"):
    """`out = x @ y_in` in int8. A word of `x_in` is `P` rows of one column, and each has a PE."""
    assert D % P == 0, "the words must divide the rows"
    x: int8[P, D // P * L]
    y: int8[P, D // P * L]
    o: int8[P, D // P]
    rows, vectors, results = x.reshape(P, -1, L), y.reshape(P, -1, L), out.reshape(-1, P)
    for d, l in grid(D // P, L, name="x_load"):
        word = x_in[d, l]
        for p in range(P):
            rows[p, d, l] = word >> (8 * p)
    # The vector is read from outside only once, so that it may arrive as a stream.
    y_buff: int8[L]
    for d, l in grid(D // P, L, name="y_load"):
        element = y_in[l] if d == 0 else y_buff[l]
        y_buff[l] = element
        for p in range(P):
            vectors[p, d, l] = element
    for p in range(P, name="D_L"):
        pe_kernel[L, D, P](x, y, o, p)
    for d, p in grid(D // P, P, name="o_store"):
        results[d, p] = o[p, d]


@default_for(int8xint8_mat_vec)
def schedule_int8xint8_mat_vec(s: Schedule) -> Schedule:
    """Makes each PE a pipelined process, with a stream for each operand and for its results."""
    links, bands = ("x", "y", "o"), s.get_loops()
    for array in links:
        s.partition(array, dim=1)
    for loop in (bands["x_load"]["l"], bands["y_load"]["l"], bands["o_store"]["p"], "pe_kernel:l"):
        s.pipeline(loop, rewind=True)
    elements = s.unfold("D_L", [0])
    for array in links:
        s.to(array, elements, axis=0, depth=4)
    return s
