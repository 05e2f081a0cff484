"""Hardware for a named chip: its names, its capacity and its clock."""

import inspect
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion._native import Part
from alluvion.backend.synthesis import synthesize
from alluvion.errors import CompileError
from alluvion.ir.types import Int, Stream, float32, int16, int32, uint8, uint16
from tests.verilog.tools import highest_up_to, lint

ROUTED = {
    "LFE5U-25F-6": 100,
    "iCE40UP5K": 36,
    "GW1NR-LV9QN88PC6/I5": 72,
    "GW2AR-LV18QN88C8/I7": 130,
}


def smooth(x: int16[1024], gain: int16, y: int16[1024]):
    recent: int16[512]
    for n in range(1024):
        old: int16 = recent[n + 1 & 511]
        recent[n & 511] = x[n]
        mixed: int32 = x[n] * gain + old * 5 + (old >> 2) - n
        y[n] = max(min(mixed >> 6, 9000), -9000) + abs(old - gain)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


@pytest.mark.parametrize(
    "name, family, chip, grade",
    [
        ("LFE5U-25F-6", "ecp5", "LFE5U-25F", "6"),
        ("lfe5um5g-85f-8bg381c", "ecp5", "LFE5UM5G-85F", "8"),
        ("LFE5U-12F", "ecp5", "LFE5U-12F", "6"),
        ("iCE40UP5K-SG48I", "ice40", "iCE40UP5K", "only"),
        ("GW1NR-LV9QN88PC6/I5", "gw1n", "GW1NR-9", "C6/I5"),
        ("GW1NSR-LV4CQN48PC7/I6", "gw1n", "GW1NSR-4C", "C7/I6"),
        ("GW2A-LV18PG256CC8/I7", "gw2a", "GW2A-18", "C8/I7"),
        ("xc7a35ticsg324-1L", "xc7", "xc7a35t", "1"),
        ("xc7z020clg400-2", "xc7", "xc7z020", "2"),
        ("xcu280-fsvh2892-2L-e", "xcup", "xcu280", "2"),
        ("xc7", "xc7", None, None),
    ],
)
def test_a_part_is_named_as_on_its_package(name, family, chip, grade):
    part = Part(name)
    assert (part.family, part.chip, part.grade) == (family, chip, grade)


def test_a_wrong_name_is_refused_with_the_nearest():
    s = allo.customize(smooth)
    with pytest.raises(ValueError, match="nearest chips are .*LFE5U-25F"):
        s.build(target="timed", part="LFE5U-26F-6")
    with pytest.raises(ValueError, match="no speed grade 9; it has 6, 7, 8"):
        s.build(target="verilog", part="LFE5U-25F-9")
    with pytest.raises(ValueError, match="`add` cannot have -1 stages"):
        s.build(target="verilog", latencies={"add": -1})
    with pytest.raises(TypeError, match="must be a name"):
        s.build(target="verilog", part=25)


def test_a_design_that_is_too_large_is_refused_on_its_line():
    def frame(x: uint8[256, 256], y: uint8[256, 256]):
        small: uint8[1024]
        large: uint8[256, 256]
        for i, j in allo.grid(256, 256):
            large[i, j], small[i + j] = x[i, j], x[i, j]
        for i, j in allo.grid(256, 256):
            y[i, j] = large[j, i] + small[i + j]

    def products(x: int16[64, 12], y: int16[64, 12], z: int32[64]):
        for n in range(64):
            total: int32 = n * n
            for k in range(12):
                total += x[n, k] * y[n, k]
            z[n] = total

    unrolled = allo.customize(products)
    unrolled.pipeline("n")
    for array in (unrolled.x, unrolled.y):
        unrolled.partition(array, dim=2)
    for s, words, line in [
        (allo.customize(frame), "130 block RAMs where there are 30", line_of(frame, "large:")),
        (unrolled, "multipliers where there are 8", line_of(products, "total +=")),
    ]:
        with pytest.raises(CompileError, match=words) as refusal:
            s.build(target="timed", part="iCE40UP5K", frequency=20)
        assert f"test_parts.py:{line}:" in str(refusal.value)
        assert s.build(target="timed", part="ice40", frequency=20).resources.lookup_tables > 0


def test_the_wrapper_counts_towards_the_capacity():
    def copy(x: uint8[65536], y: uint8[65536]):
        y[:] = x

    s, options = allo.customize(copy), {"part": "LFE5U-25F-6", "frequency": 40}
    assert s.build(target="verilog", **options).resources.block_rams == 0
    with pytest.raises(CompileError, match=r"6\d block RAMs where there are 56"):
        s.build(target="verilog", interface="axi", arrays=dict.fromkeys("xy", "copy"), **options)


@pytest.mark.parametrize("part", ["iCE40UP5K", "LFE5U-25F-6"])
def test_the_clock_that_is_named_works_with_the_wrapper(part):
    def bump(x: int16[2000], y: int16[2000]):
        for n in range(2000):
            y[n] = (x[n] + 1 ^ x[n] >> 3) + x[n]

    s, options = allo.customize(bump), {"part": part, "interface": "axi"}
    for frequency in (140, 1500):
        highest = highest_up_to(s, frequency, **options)
        assert highest < frequency
        assert s.build(target="verilog", frequency=highest, **options).megahertz >= highest


@pytest.mark.parametrize("interval", [1, 2])
def test_a_chip_without_multipliers_has_its_products_in_logic(interval):
    def mix(x: int16[32], y: uint8[32], z: int32[32]):
        for n in range(32):
            z[n] = x[n] * y[n] + y[n] * y[n]

    s, numbers = allo.customize(mix), np.random.default_rng(0)
    s.pipeline("n", initiation_interval=interval)
    hardware = s.build(target="verilog", part="GW1N-1", frequency=40, simulator="icarus")
    assert hardware.resources.multipliers == 0
    x, y = numbers.integers(-(2**15), 2**15, 32, np.int16), numbers.integers(0, 256, 32, np.uint8)
    hardware(x, y, z := np.zeros(32, np.int32))
    np.testing.assert_array_equal(z, (x.astype(np.int32) + y) * y)


@pytest.mark.parametrize("part", [*ROUTED, "xc7a35t-1", "xczu3eg-2"])
def test_a_clock_that_is_too_fast_names_one_that_works(part):
    s = allo.customize(smooth)
    highest = highest_up_to(s, 1500, part=part)
    assert 20 < highest < 1000
    assert s.build(target="timed", part=part, frequency=highest).megahertz >= highest
    assert highest_up_to(s, 1.1 * highest, part=part) <= 1.1 * highest


def test_a_faster_grade_gives_a_faster_clock():
    s = allo.customize(smooth)
    slow, fast = (highest_up_to(s, 1500, part=f"LFE5U-25F-{grade}") for grade in (6, 8))
    assert fast > 1.15 * slow


def test_the_refusal_of_a_clock_shows_the_slow_line():
    def wide(x: Int(600)[4], y: Int(600)[4]):
        for n in range(4):
            y[n] = x[n] + y[n]

    with pytest.raises(CompileError, match=r"a carry through \d+ bits") as refusal:
        allo.customize(wide).build(target="verilog", part="LFE5U-85F-6")
    assert f"test_parts.py:{line_of(wide, 'y[n] =')}:" in str(refusal.value)


@pytest.mark.parametrize("part, frequency", ROUTED.items())
def test_the_placed_design_meets_its_clock_and_its_estimate(part, frequency):
    hardware = allo.customize(smooth).build(target="verilog", part=part, frequency=frequency)
    lint(hardware)
    placed, estimate = hardware.synthesize(quiet=True), hardware.resources
    assert placed.megahertz >= 0.95 * frequency
    assert (placed.multipliers, placed.block_rams) == (estimate.multipliers, estimate.block_rams)
    assert estimate.lookup_tables == pytest.approx(placed.lookup_tables, rel=0.25)
    assert estimate.flip_flops == pytest.approx(placed.flip_flops, rel=0.25)


def test_registers_go_inside_blocks_and_rows_of_them_become_shift_registers():
    def late(x: int16[64], y: int16[64], z: uint16[64]):
        for n in range(64):
            z[n] = (x[n] * y[n] >> 15) * x[n] + n

    s = allo.customize(late)
    hardware = s.build(target="verilog", part="xc7a35t-1", frequency=200)
    area = hardware.synthesize(quiet=True)
    assert area.cells["SRL16E"] >= 6 and area.multipliers == 2
    # Outside their blocks, the two products' registers alone would be over 100.
    assert area.flip_flops < 100
    # A design with one family's primitives still maps to another.
    assert (
        s.build(target="verilog", part="LFE5U-25F-6").synthesize("xc7", quiet=True).multipliers == 2
    )


@pytest.mark.parametrize("part, frequency", [("LFE5U-45F-6", 100), ("xcu280-2", 560)])
def test_a_deep_pipeline_between_streams_has_the_same_bits_and_cycles(part, frequency):
    @df.region()
    def relay(x: float32[96], y: float32[96]):
        given: Stream[float32, 2]
        found: Stream[float32, 2]

        @df.kernel(mapping=[1])
        def send():
            for n in range(128):
                if n % 4:
                    given.put(x[n - n // 4 - 1])

        @df.kernel(mapping=[1])
        def compute():
            for _ in range(96):
                item: float32 = given.get()
                found.put(item * item + item)

        @df.kernel(mapping=[1])
        def receive():
            for n in range(200):
                if n > 40 and n < 89 or n >= 152:
                    y[n - (41 if n < 89 else 104)] = found.get()

    s, x = df.customize(relay), np.random.default_rng(0).normal(size=96).astype(np.float32)
    options = {"part": part, "frequency": highest_up_to(s, frequency, part=part)}
    timed, hardware = s.build("timed", **options), s.build("verilog", simulator="icarus", **options)
    lint(hardware)
    for module in (timed, hardware):
        module(x, y := np.zeros(96, np.float32))
        np.testing.assert_array_equal(y, x * x + x)
    assert hardware.cycles == timed.cycles and max(loop.depth for loop in timed.loops) > 8
    assert re.search(r"module \w+_multiplier\b", str(hardware))


def test_the_ecp5s_primitive_is_wired_as_the_plain_multiplier(tmp_path):
    def pins(name, count):
        return ", ".join(f"{name}{bit}" for bit in reversed(range(count)))

    # What Lattice's own model does with these parameters and pins.
    primitive = f"""
        module MULT18X18D #(parameter REG_INPUTA_CLK = 0, REG_INPUTB_CLK = 0, REG_OUTPUT_CLK = 0) (
          input {pins("A", 18)}, {pins("B", 18)}, {pins("C", 18)},
          input SIGNEDA, SIGNEDB, SOURCEA, SOURCEB, CLK0, CE0, RST0, output {pins("P", 36)});
          wire [35:0] a = SOURCEA ? 'x : {{{{18{{SIGNEDA & A17}}}}, {pins("A", 18)}}};
          wire [35:0] b = SOURCEB ? 'x : {{{{18{{SIGNEDB & B17}}}}, {pins("B", 18)}}};
          logic [35:0] a_held, b_held, p_held;
          wire [35:0] p =
            (REG_INPUTA_CLK == "CLK0" ? a_held : a) * (REG_INPUTB_CLK == "CLK0" ? b_held : b);
          always @(posedge CLK0)
            if (CE0 || RST0) {{a_held, b_held, p_held}} <= RST0 ? 0 : {{a, b, p}};
          assign {{{pins("P", 36)}}} = REG_OUTPUT_CLK == "CLK0" ? p_held : p;
        endmodule
    """
    modules = allo.customize(smooth).build(target="verilog", part="LFE5U-25F-6").modules
    ((name, text),) = [each for each in modules.items() if "MULT18X18D" in each[1]]
    plain, named = text.replace(name, "plain"), text.replace(name, "named")
    (tmp_path / "both.sv").write_text(f"{primitive}{plain}\n`define SYNTHESIS\n{named}")
    bench = Path(__file__).with_name("ecp5_multiplier.sv")
    subprocess.run(["iverilog", "-g2012", "both.sv", bench], cwd=tmp_path, check=True)
    lines = subprocess.check_output(["vvp", "a.out"], cwd=tmp_path, text=True).split()
    assert set(lines) == {"same"} and len(lines) > 1000


def test_paths_through_gowins_narrow_tables_are_timed():
    tables = [
        f"LUT2 #(.INIT(6)) t{n} (.I0(s[{n}]), .I1(k[{n}]), .F(s[{n + 1}]));" for n in range(20)
    ]
    text = f"""
        module chain(input clock, input [19:0] k, output logic y);
          wire [20:0] s;
          assign s[0] = y;
          {"".join("(* keep *) " + table for table in tables)}
          always_ff @(posedge clock) y <= s[20];
        endmodule"""
    # One table takes over half a nanosecond.
    preamble = "(* blackbox *) module LUT2 #(INIT = 0) (input I0, I1, output F); endmodule"
    assert (
        synthesize(preamble + text, "GW1NR-LV9QN88PC6/I5", top="chain", quiet=True).megahertz < 100
    )


def test_multipliers_that_stall_apart_can_fill_an_ecp5():
    @df.region()
    def chain(x: int16[64], y: int16[64]):
        links: Stream[int16, 1][17]

        @df.kernel(mapping=[18])
        def square():
            position = df.get_pid()
            for n in range(64):
                with allo.meta_if(position == 0):
                    links[0].put(x[n])
                with allo.meta_elif(position == 17):
                    y[n] = links[16].get()
                with allo.meta_else():
                    item: int16 = links[position - 1].get()
                    links[position].put(item * item >> 8)

    placed = df.build(chain, target="verilog", part="LFE5U-25F-6").synthesize(quiet=True)
    assert placed.multipliers == 16 and placed.megahertz >= 95


def test_a_saved_program_keeps_its_part(tmp_path):
    hardware = allo.customize(smooth).build(target="verilog", part="iCE40UP5K", frequency=30)
    # It opens even if a later release should refuse its clock.
    hardware._options["frequency"] = 300
    hardware.save(tmp_path / "smooth.alv")
    assert b"part iCE40UP5K\n" in (tmp_path / "smooth.alv").read_bytes()
    x = np.arange(1024, dtype=np.int16)
    expected, found = np.zeros(1024, np.int16), np.zeros(1024, np.int16)
    allo.customize(smooth).build()(x, 3, expected)
    runtime.load(tmp_path / "smooth.alv").launch(x, 3, found).wait()
    np.testing.assert_array_equal(found, expected)
