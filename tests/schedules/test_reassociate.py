"""`reassociate` against the same order of operations in NumPy."""

import operator
import random

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import float16, float32, int32

UPDATES = {
    "{} += {}": (operator.add, operator.add, -0.0),
    "{} -= {}": (operator.sub, operator.add, -0.0),
    "{} *= {}": (operator.mul, operator.mul, 1.0),
    "{0} = max({0}, {1})": (max, max, None),
}


def in_lanes(first, terms, lanes, update):
    """`terms` has each trip's term, or `None` for a trip that skips the update."""
    step, combine, identity = UPDATES[update]
    parts = [first] + [first if identity is None else type(first)(identity)] * (lanes - 1)
    for trip, term in enumerate(terms):
        if term is not None:
            parts[trip % lanes] = step(parts[trip % lanes], term)
    while len(parts) > 1:
        pairs = [parts[start : start + 2] for start in range(0, len(parts), 2)]
        parts = [combine(*pair) if pair[1:] else pair[0] for pair in pairs]
    return parts[0]


@pytest.mark.parametrize("seed", range(16))
def test_random_reductions_follow_the_stated_order(seed):
    draw = random.Random(seed)
    update, lanes = draw.choice(list(UPDATES)), draw.choice([2, 3, 4, 8, 13, 16])
    start, step, end = draw.randint(0, 3), draw.randint(1, 3), draw.choice([0, 5, 39, 40])
    low, high = draw.choice([0, 0.8]), draw.choice([1.48, 9])
    element, dtype = draw.choice([(float32, np.float32), (float16, np.float16)])
    source = f"""
def reduce(x: T[2, 40], end: int32, out: T[2]):
    for row in range(2):
        for n in range({start}, end, {step}):
            if x[row, n] > T({high}):
                break
            if x[row, n] > T({low}):
                {update.format("out[row]", "x[row, n]")}
"""
    s = allo.customize(source, global_vars={"T": element, "int32": int32})
    s.reassociate("n", lanes)
    x = np.random.default_rng(seed).uniform(0.5, 1.5, (2, 40)).astype(dtype)
    expected = []
    for row in x[:, start:end:step]:
        taken = row[: np.argmax([*(row > dtype(high)), True])]
        terms = [term if term > dtype(low) else None for term in taken]
        expected.append(in_lanes(dtype(1.25), terms, lanes, update))
    targets = [{"target": name} for name in ("interpreter", "llvm", "timed")]
    targets += [{"target": "verilog", "simulator": "icarus"}] * (seed < 2)
    targets += [{"target": "vhls", "mode": "csim"}] * (seed == 2)
    for target in targets:
        out = np.full(2, 1.25, dtype)
        s.build(**target)(x, end, out)
        assert out.tolist() == expected, target


def moments(x: float32[1000]) -> float32:
    total: float32 = 0
    squares: float32 = 0
    for n in range(1000):
        total += x[n]
        squares += x[n] * x[n]
    return squares - total


@pytest.mark.parametrize("lanes, stages", [(8, 6), (16, 12)])
def test_lanes_hide_the_adder(lanes, stages):
    s = allo.customize(moments)
    s.reassociate("n", lanes=lanes)
    assert s.build(target="timed", latencies={"add": stages}).cycles < 1150
    assert not allo.verify(s, allo.customize(moments)).proved


def test_a_sum_of_no_terms_keeps_the_sign_of_its_zero():
    def total(x: float32[8], count: int32, out: float32[1]):
        for n in range(count):
            out[0] += x[n]

    s, out = allo.customize(total), np.array([-0.0], np.float32)
    s.reassociate("n", 4)
    s.build()(np.ones(8, np.float32), 0, out)
    assert out == 0 and np.signbit(out)


@pytest.mark.parametrize(
    "body, reason",
    [
        ("out[0] += x[n]; x[n] = out[0]", "also uses the running value of `out`"),
        ("out[0] += x[n]; out[n] = 1", "also uses the running value of `out`"),
        ("out[0] += x[n]; out[0] *= x[n]", "also uses the running value of `out`"),
        ("out[0] = 0.5 * out[0] + x[n]", "no float reduction"),
        ("out[n] += x[n]", "no float reduction"),
        ("counts[0] += n", "no float reduction"),
        ("if x[n] > 0: out[place] += x[n]", "may not exist"),
        ("out[0] += x[n]\n        if x[n] > 0: return", "can be left early"),
    ],
)
def test_refusals(body, reason):
    source = "def f(x: float32[8], out: float32[8], counts: int32[1], place: index):\n"
    source += f"    for n in range(8):\n        {body}"
    s = allo.customize(source, global_vars=vars(allo.ir.types))
    before = str(s)
    with pytest.raises(allo.ScheduleError, match=reason):
        s.reassociate("n", 4)
    assert str(s) == before


@pytest.mark.parametrize("lanes", [-1, 1, 257, 2.5])
def test_the_number_of_lanes_is_checked(lanes):
    with pytest.raises(allo.ScheduleError, match="`lanes` must be"):
        allo.customize(moments).reassociate("n", lanes)


def test_it_is_composed_into_a_caller():
    def twice(x: float32[1000]) -> float32:
        return 2 * moments(x)

    inner, outer = allo.customize(moments), allo.customize(twice)
    inner.reassociate("n", 8)
    outer.compose(inner)
    x = np.random.default_rng(0).normal(0, 1, 1000).astype(np.float32)
    assert outer.build()(x) == 2 * inner.build()(x) != allo.customize(twice).build()(x)
