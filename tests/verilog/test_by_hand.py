"""The area benchmark is fair only if its hand-written designs do the same work as ours."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.hardware import streaming

# Each design, with memories that read from `first` and `second`.
BENCHES = {
    "mac": """
        wire [9:0] a, b; wire [39:0] total; logic [15:0] x, y;
        mac top (clock, reset, start, done, , , a, b, x, y, writes, total);
        always @(posedge clock) {x, y} <= {first[a], second[b]};
        always @(posedge clock) if (writes) $display("0 %0d", $signed(total));""",
    "fir": """
        wire [9:0] from, to; wire [31:0] y; logic [15:0] x;
        fir top (clock, reset, start, done, , from, x, writes, to, y);
        always @(posedge clock) x <= first[from];
        always @(posedge clock) if (writes) $display("%0d %0d", to, $signed(y));""",
    "cells": """
        wire [7:0] k; wire [3:0] to; wire [31:0] c; logic [31:0] a, b;
        cells top (clock, reset, start, done, , k, a, b, writes, to, c);
        always @(posedge clock) for (int n = 0; n < 4; n++)
          {a[8*n+:8], b[8*n+:8]} <= {first[256*n+k][7:0], second[256*n+k][7:0]};
        always @(posedge clock) if (writes) $display("%0d %0d", to, $signed(c));""",
}
FRAME = """module bench;
    logic clock = 0, reset = 1, start = 0; wire done, writes;
    logic [15:0] first[1024], second[1024];
    always #1 clock = ~clock;
    {design}
    initial begin
      $readmemh("first", first); $readmemh("second", second);
      #8 reset = 0; start = 1; #2 start = 0; #3000 $finish;
    end
endmodule"""


def ours(name, first, second):
    if name == "mac":
        return [streaming.dot_product().build()(first, second)]
    out = np.zeros((4, 4) if name == "cells" else 1024, np.int32)
    if name == "fir":
        streaming.filter_kernel().build()(first, out)
    else:
        streaming.array_kernel().build()(
            *(each.astype(np.int8).reshape(4, 256) for each in (first, second)), out
        )
    return out.ravel().tolist()


@pytest.mark.parametrize("name", BENCHES)
def test_the_twin_gives_our_results(name, tmp_path):
    inputs = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 1024), np.int16)
    for file, row in zip(("first", "second"), inputs, strict=True):
        np.savetxt(tmp_path / file, row.view(np.uint16), "%x")
    (tmp_path / "bench.sv").write_text(FRAME.format(design=BENCHES[name]))
    by_hand = Path(streaming.__file__).with_name("by_hand.sv")
    command = ["iverilog", "-g2012", "-s", "bench", "-o", "bench", "bench.sv", by_hand]
    subprocess.run(command, cwd=tmp_path, check=True)
    lines = subprocess.check_output(["vvp", "-n", "bench"], cwd=tmp_path, text=True).splitlines()
    written = [tuple(map(int, line.split())) for line in lines if line[0].isdigit()]
    assert written == list(enumerate(ours(name, *inputs)))
