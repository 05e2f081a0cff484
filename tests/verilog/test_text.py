"""The text as an engineer reads and edits it: names, comments, and memories to swap."""

import re

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, HostPipe, float32, int16, int32, uint32
from tests.verilog.tools import lint, run_test_bench


def decode(words: uint32[8], levels: float32[8], out: int32[8]):
    for n in range(8):
        word = words[n]
        opcode = word[0:7] ^ 3
        offset: int32 = word // 3
        is_far = offset > 7
        target: int32 = offset + opcode + n + word
        gain: Fixed(12, 4) = opcode
        power: Fixed(12, 4) = gain * gain
        louder = levels[n] * 1.5
        levels[n] = louder
        out[n] = target if is_far else int(power)


def test_wires_have_the_names_of_the_variables_and_comments_say_where():
    text = str(allo.customize(decode).build(target="verilog"))
    wires = set(re.findall(r"^  wire (?:\[\d+:0\] )?(\w+) =", text, re.MULTILINE))
    assert {"word", "opcode", "offset", "is_far", "target", "gain", "power", "louder"} <= wires
    line = decode.__code__.co_firstlineno + 4
    assert f"// At test_text.py:{line}: offset: int32 = word // 3\n" in text


def test_a_variable_takes_no_name_from_a_port_or_a_language():
    @df.region()
    def relay():
        samples: HostPipe[int32, 2]
        results: HostPipe[int32, 2]

        @df.kernel(mapping=[1])
        def add():
            samples_tdata = samples.get() + 1
            switch = samples_tdata ^ 5
            logic = switch >> 1
            relay = logic & 77
            results.put(relay)

    module = df.build(relay, target="verilog", interface="axi")
    lint(module)
    assert "input  logic [31:0] samples_tdata" in module and " switch = " in module


@pytest.mark.parametrize(
    "path, remark",
    [
        ("verilator lint_off.mlir", "verilator public"),
        ("synthesis translate_off.mlir", "synopsys translate_off"),
        ("a\nendmodule `x */.mlir", "/* `define x \\"),
    ],
)
def test_a_files_name_and_lines_stay_comments(path, remark):
    text = f"""func.func @verilator(%A: memref<1xi8>, %x: i8) {{
      %0 = arith.addi %x, %x : i8 // {remark}
      affine.store %0, %A[0] : memref<1xi8>
      return
    }}"""
    schedule = allo.Schedule(allo.Module.parse(text, path))
    module = schedule.build(target="verilog", interface="axi")
    lint(module)
    quoted = re.findall(r"// At .*", str(module))
    assert any("arith.addi" in line for line in quoted)
    assert not re.search(r"translate_off|`|\\|/\*|\*/", "".join(quoted))


def test_a_macro_can_take_the_place_of_a_memory(tmp_path):
    def reverse(x: int16[40], y: int16[40]):
        kept: int16[40]
        for n in range(40):
            kept[n] = x[n]
        for n in range(40):
            y[n] = kept[39 - n]

    schedule = allo.customize(reverse)
    schedule.partition(schedule.kept, allo.Partition.Cyclic, dim=1, factor=2)
    module = schedule.build(target="verilog", project=tmp_path, simulator="icarus")
    assert list(module.modules) == ["reverse", "reverse_kept_memory"]
    module(np.arange(40, dtype=np.int16), np.zeros(40, np.int16))
    macro = """module reverse_kept_memory (
      input clock, write_enable, read_enable, input [4:0] write_address, read_address,
      input [15:0] write_data, output [15:0] read_data);
      reg [15:0] inverted[0:31], shown;
      always @(posedge clock) if (write_enable) inverted[write_address] <= ~write_data;
      always @(posedge clock) if (read_enable) shown <= inverted[read_address];
      assign read_data = ~shown;
    endmodule"""
    (tmp_path / "reverse_kept_memory.sv").write_text(macro)
    assert f"PASSED in {module.cycles} cycles" in run_test_bench(tmp_path).stdout
