"""The forms that only some tools refuse, and that the check of every design can fail."""

import numpy as np
import pytest

import alluvion as allo
from alluvion._native import ICARUS_DRIVER
from alluvion.ir.types import Stateful, int32
from tests.verilog.legality import check_legal


def counter(size):
    def count(places: int32[6], counts: int32[6]):
        seen: int32[size] @ Stateful = 0
        for i in range(6):
            seen[places[i]] += 1
            counts[i] = seen[places[i]]

    return allo.customize(count).build(target="verilog", simulator="icarus")


@pytest.mark.parametrize("size", [4096, 8192, 9001])
def test_a_long_memory_starts_as_zeros_throughout(size):
    """Icarus Verilog would show an element that was left out as unknown bits."""
    module = counter(size)
    places = np.array([0, 4095, 4096, 8191, 8192, size - 1], np.int32) % size
    module(places, counts := np.zeros(6, np.int32))
    assert counts.tolist() == [list(places[: i + 1]).count(places[i]) for i in range(6)]


def test_a_memory_of_millions_needs_no_long_loop():
    assert "initial" in counter(30_000_001)


def test_the_harness_is_legal_as_icarus_verilog_gets_it():
    harness = counter(8)._harness
    check_legal(
        harness.source() + ICARUS_DRIVER, "-DSERVED", "-DWAVES", f"-DHARNESS={harness.name}"
    )


@pytest.mark.parametrize(
    "body, words",
    [
        ("logic x; initial x = 0; always_ff @(posedge clock) x <= 1;", "slang"),
        ("wire x = y; wire y = clock;", "slang"),
        ("if (1) begin : only wire x = clock; end", "generate"),
        ("generate for (genvar n = 0; n < 2; n++) begin : each end endgenerate", "genvar"),
        ("logic x[6000]; initial for (int n = 0; n < 6000; n++) x[n] = 0;", "6000 iterations"),
    ],
)
def test_the_check_refuses(body, words):
    with pytest.raises(AssertionError, match=words):
        check_legal(f"module one(input logic clock);\n{body}\nendmodule")
