"""What the vendors' own tools cannot take is written another way, or refused with the reason."""

import re
import subprocess
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.toolchain import types_directory
from alluvion.ir.types import HostPipe, Int, Stream, UInt, int32
from alluvion.memory import Memory
from tests.hls.designs import ring


@pytest.fixture(autouse=True)
def quick_compiler(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O0")


def check_with_the_vendors_headers(project, family="ap"):
    """Links the test bench to the kernel as `run.tcl` does, without our stand-ins."""
    flags = ["-std=c++11", "-w", "-pthread", f"-I{types_directory(family)}", "-DALLUVION_LINKED"]
    subprocess.run(["c++", *flags, "kernel.cpp", "testbench.cpp"], cwd=project, check=True)
    assert subprocess.check_output("./a.out", cwd=project, text=True) == "PASSED\n"


@df.region()
def echo(A: int32[16], B: int32[16]):
    there: Stream[int32, 4]
    back: Stream[int32, 4]

    @df.kernel(mapping=[1])
    def ask():
        for i in range(16):
            there.put(A[i])
            B[i] = back.get()

    @df.kernel(mapping=[1])
    def answer():
        for _ in range(16):
            back.put(there.get() + 1)


@df.region()
def reader_first(A: int32[4], B: int32[4]):
    items: Stream[int32, 1]

    @df.kernel(mapping=[1])
    def receive():
        for i in range(4):
            B[i] = items.get()

    @df.kernel(mapping=[1])
    def send():
        for i in range(4):
            items.put(A[i])


@df.region()
def fills_up(count: int32[1]):
    items: Stream[int32, 3]
    sent: Stream[int32, 1]

    @df.kernel(mapping=[1])
    def send():
        n: int32 = 0
        while items.try_put(n):
            n += 1
        sent.put(n)

    @df.kernel(mapping=[1])
    def receive():
        count[0] = 0
        for _ in range(sent.get()):
            count[0] += 1 + items.get()


@pytest.mark.parametrize(
    ("target", "design"),
    [*[("vitis_hls", each) for each in (echo, reader_first, fills_up)], ("catapult", echo)],
)
def test_kernels_take_turns_in_the_vendors_own_simulation(target, design, tmp_path):
    allo.customize(design).build(target, "csyn", tmp_path)
    family = "ac" if target == "catapult" else "ap"
    check_with_the_vendors_headers(tmp_path, family)
    # Synthesis sees plain calls and the vendor's streams.
    command = ["c++", "-E", "-P", "-D__SYNTHESIS__", f"-I{types_directory(family)}", "kernel.cpp"]
    assert "spawn" not in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_design_with_no_test_bench_cannot_be_cosimulated(tmp_path):
    @df.region()
    def copy():
        source: HostPipe[int32, 4]
        sink: HostPipe[int32, 4]

        @df.kernel(mapping=[1])
        def forward():
            sink.put(source.get())

    assert "testbench" not in df.build(copy, "vitis_hls", "csyn", tmp_path).files["run.tcl"]
    with pytest.raises(allo.CompileError, match="need a test bench"):
        df.build(copy, "vitis_hls", "csyn|cosim", tmp_path)


def test_vivado_hls_gets_nothing_that_only_vitis_has(tmp_path):
    allo.customize(ring).build("vivado_hls", "csyn", tmp_path)
    check_with_the_vendors_headers(tmp_path)

    def stored(A: int32[4] @ Memory(resource="URAM", storage_type="RAM_1P")):
        A[0] = 1

    assert "resource variable=A core=RAM_1P_URAM" in allo.customize(stored).build("vhls", "csyn")


def summing(count):
    names = [f"A{n}" for n in range(count)]
    parameters = ", ".join(f"{name}: int32[4]" for name in names)
    total = " + ".join(f"{name}[i]" for name in names)
    source = f"def top({parameters}, B: int32[4]):\n  for i in range(4):\n    B[i] = {total}\n"
    return allo.customize("from alluvion.ir.types import int32\n" + source)


def many_kernels(count):
    """Each kernel reads one array of its own, and writes another."""
    parameters = ", ".join(f"A{n}: int32[4], B{n}: int32[4]" for n in range(count))
    kernel = "@df.kernel(mapping=[1])\ndef k#():\n  for i in range(4):\n    B#[i] = A#[i] + #\n"
    kernels = "".join(kernel.replace("#", str(n)) for n in range(count))
    return allo.customize(
        "import alluvion.dataflow as df\nfrom alluvion.ir.types import int32\n"
        f"@df.region()\ndef top({parameters}):\n{textwrap.indent(kernels, '  ')}"
    )


def bundles(built):
    return dict(re.findall(r"m_axi port=(\w+) offset=slave bundle=(\w+)", built.hls_code))


@pytest.mark.parametrize("target", ["vitis_hls", "pynq"])
def test_arrays_share_the_fifteen_masters_of_a_bank(target, tmp_path):
    shares = Counter(bundles(summing(44).build(target, project=tmp_path)).values())
    assert len(shares) == 15 and shares.total() == 45 and max(shares.values()) <= 4


def test_arrays_in_different_memories_do_not_share(tmp_path):
    mapping = {f"A{n}": f"DDR[{n % 2}]" for n in range(40)}
    configs = {"hbm_mapping": mapping, "device": "u250"}
    memories = {}
    for array, bundle in bundles(
        summing(40).build("vitis_hls", "hw", tmp_path, configs=configs)
    ).items():
        assert memories.setdefault(bundle, mapping.get(array)) == mapping.get(array)
    assert max(Counter(memories.values()).values()) <= 15


def test_kernels_that_run_at_once_share_only_a_reader_with_a_writer(tmp_path):
    built = many_kernels(12).build("vitis_hls", "hw", tmp_path)
    roles = [(bundle, array[0]) for array, bundle in bundles(built).items()]
    assert len(set(roles)) == 24 and len(set(bundles(built).values())) == 15


def test_too_many_kernels_get_copies_of_their_arrays(tmp_path):
    schedule, configs = many_kernels(16), {"device": "u250"}
    built = schedule.build("vitis_hls", "hw", tmp_path, configs=configs)
    assert len(set(bundles(built).values())) == 15
    check_with_the_vendors_headers(tmp_path)
    for target, options in [("vitis_hls", {"wrap_io": False}), ("tapa", {})]:
        with pytest.raises(
            allo.CompileError, match="AXI masters on one bank of memory, which takes 15"
        ):
            schedule.build(target, "hw", tmp_path, configs=configs, **options)
        schedule.build(target, "csyn", tmp_path, configs=configs, **options)


def test_only_what_fits_is_copied_on_chip(tmp_path):
    def layer(weights: int32[512, 512], x: int32[512]) -> int32[512]:
        y: int32[512] = 0
        for i, j in allo.grid(512, 512):
            y[i] += weights[j, i] * x[j]
        return y

    schedule = allo.customize(layer)
    assert "buf0[512][512]" in schedule.build("vitis_hls")
    built = schedule.build("vitis_hls", "csim", tmp_path, configs={"device": "pynqz2"})
    assert "buf0" not in built and "load_buf1(x, buf1)" in built
    weights, x = np.arange(512 * 512, dtype=np.int32).reshape(512, 512) % 7, np.arange(512)
    assert (built(weights, x) == x @ weights).all()


def test_a_large_array_that_streams_is_not_copied(tmp_path):
    def mix(frame: int32[300, 200], twice: int32[30_000, 2], row: int32[200], out: int32[300, 200]):
        for y, x in allo.grid(300, 200):
            out[y, x] = frame[y, x] + twice[y, 0] * row[x]

    built = allo.customize(mix).build("vitis_hls", "csim", tmp_path)
    assert set(re.findall(r"load_buf\d\((\w+), buf", str(built))) == {"twice", "row"}
    assert "store_res" not in built
    frame, out = np.arange(120_000, dtype=np.int32).reshape(2, 300, 200)
    twice, row = frame.reshape(-1, 2) % 7, frame[1]
    built(frame, twice, row, out)
    assert (out == frame + twice[:300, :1] * row).all()


def test_large_results_updates_and_windows_stay_in_memory(tmp_path):
    def blur(image: int32[200, 300], counts: int32[198, 298]) -> int32[198, 298]:
        out: int32[198, 298]
        for y, x in allo.grid(198, 298):
            out[y, x] = image[y : y + 3, x : x + 3].sum()
            counts[y, x] += 1
        return out

    built = allo.customize(blur).build("vitis_hls", "csim", tmp_path)
    assert "load_buf" not in built and "store_res" not in built
    assert "image_lines[3][300]" in built and str(built).count("= image[") == 1
    image, counts = (
        np.arange(60_000, dtype=np.int32).reshape(200, 300) % 97,
        np.ones((198, 298), np.int32),
    )
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    assert (built(image, counts) == windows.sum(axis=(2, 3))).all() and (counts == 2).all()


def reversal(A: int32[200_000], B: int32[4]):
    backward: int32[200_000]
    for i in range(200_000):
        backward[199_999 - i] = A[i]
    for i in range(4):
        B[i] += backward[i * 1000]


def test_locals_that_the_chip_cannot_hold_go_to_the_boards_memory(tmp_path):
    def twice(A: int32[200_000]) -> int32[4]:
        B: int32[4] = 0
        reversal(A, B)
        reversal(A, B)
        return B

    built = allo.customize(twice).build("pynq", "impl", tmp_path, configs={"device": "pynqz2"})
    assert "m_axi port=backward" in built
    assert 'SCRATCH = [("backward", 800000)]' in built.files["deploy.py"]
    check_with_the_vendors_headers(tmp_path)


def test_kernels_that_share_a_large_array_get_a_port_each(tmp_path):
    @df.region()
    def top(A: int32[2, 50_000], scale: int32, B: int32[2, 50_000]):
        @df.kernel(mapping=[2])
        def half():
            row = df.get_pid()
            for n in range(50_000):
                B[row, n] = A[1 - row, n] * scale + A[0, n]

    schedule = allo.customize(top)
    built = schedule.build("pynq", "impl", tmp_path, configs={"device": "pynqz2"})
    assert set(bundles(built)) == {"A", "B", "A_half_1", "B_half_1"}
    assert 'ALIASES = [("A_half_1", "A"), ("B_half_1", "B")]' in built.files["deploy.py"]
    check_with_the_vendors_headers(tmp_path)
    # A larger chip has room for each kernel's own copy.
    assert set(bundles(schedule.build("vitis_hls", "hw", tmp_path / "large"))) == {"A", "B"}
    configs = {"device": "zcu104", "hbm_mapping": {"A": "DDR[1]"}}
    built = schedule.build("vitis_hls", "hw", tmp_path / "card", configs=configs)
    assert "A_half_1:DDR[1]" in built.files["top.cfg"]


def test_a_dataflow_design_that_the_chip_cannot_hold_is_refused(tmp_path):
    @df.region()
    def top(A: int32[200_000], B: int32[4]):
        @df.kernel(mapping=[1])
        def work():
            reversal(A, B)

    with pytest.raises(allo.CompileError, match=r"(?s)need 782 KiB.*has 630.*`backward`"):
        allo.customize(top).build("pynq", "impl", tmp_path, configs={"device": "pynqz2"})


@pytest.mark.parametrize("wide", [UInt(2048), Int(3000), UInt(4096)], ids=str)
def test_no_number_passes_the_4096_bits_of_vitis(wide, tmp_path):
    def mix(A: wide[3], B: wide[2]):
        B[0] = A[0] * A[1] + A[2] - 1
        B[1] = A[0] // (A[1] >> 1500 | 1) + A[2] % (A[1] >> 900 | 1)

    schedule = allo.customize(mix)
    built = schedule.build("vitis_hls", "csyn", tmp_path, wrap_io=wide.bits == 2048)
    assert "#define AP_INT_MAX_W 4096\n" in built
    # No AXI bus is wider than 1024 bits.
    assert re.search(r"void mix\(const ap_uint<(512|128)> A\[3\]\[\d+\]", built.hls_code)
    check_with_the_vendors_headers(tmp_path)
    symbols = subprocess.check_output(["nm", "-C", "a.out"], cwd=tmp_path, text=True)
    assert max(map(int, re.findall(r"ap_int_base<(\d+)", symbols))) <= 4096

    A = np.array([3**1200, 7**700, 5**800], object) * (-1 if wide.bits == 3000 else 1)
    found, wanted = np.zeros(2, object), np.zeros(2, object)
    schedule.build("vitis_hls", "csim", tmp_path, wrap_io=False)(A, found)
    schedule.build("interpreter")(A, wanted)
    assert found.tolist() == wanted.tolist()


def test_wider_numbers_are_refused_only_for_vitis():
    def increment(A: UInt(5000)[1]):
        A[0] += 1

    schedule = allo.customize(increment)
    assert "AP_INT_MAX_W 10002" in schedule.build("vivado_hls")
    with pytest.raises(allo.CompileError, match="Vitis HLS allows at most 4096 bits"):
        schedule.build("vitis_hls", "csyn")


def rows(polls):
    @df.region()
    def top(A: int32[200], B: int32[200]):
        items: Stream[int32[200], 2]

        @df.kernel(mapping=[1])
        def send():
            items.put(A)

        @df.kernel(mapping=[1])
        def receive():
            with allo.meta_if(polls):
                while items.empty():
                    pass
            row: int32[200] = items.get()
            for i in range(200):
                B[i] = row[199 - i]

    return allo.customize(top)


def test_an_item_of_over_4096_bits_moves_an_element_at_a_time(tmp_path):
    built = rows(polls=False).build("vitis_hls", "csyn", tmp_path)
    assert "hls::stream< int32_t > items;" in built and "depth=400" in built
    check_with_the_vendors_headers(tmp_path)
    with pytest.raises(allo.CompileError, match="cannot poll a stream of"):
        rows(polls=True).build("vitis_hls", "csyn")


def test_the_xrt_host_pads_elements_as_vitis_does(tmp_path):
    def gemm(A: Int(130)[2], B: Int(20)[2]):
        A[1] = A[0]
        B[1] = B[0]

    allo.customize(gemm).build("vitis_hls", project=tmp_path)
    (tmp_path / "xrt").mkdir()
    stand_in = Path(__file__).with_name("xrt_stand_in.h").read_text()
    (tmp_path / "xrt/xrt_bo.h").write_text(stand_in)
    for name in ("xrt_device.h", "xrt_kernel.h"):
        (tmp_path / "xrt" / name).touch()
    # The card has 32 and 4 bytes for an element, and here leaves ones in all the padding.
    (tmp_path / "card.cpp").write_text("""
        #include <cstring>
        extern "C" void gemm(unsigned char *A, unsigned *B) {
          memcpy(A + 32, A, 17);
          memset(A + 49, 255, 15);
          A[48] |= 252;
          B[1] = B[0] | 0xfff00000;
        }""")
    includes = ["-I.", f"-I{types_directory('ap')}"]
    subprocess.run(["c++", "-w", *includes, "host.cpp", "card.cpp"], cwd=tmp_path, check=True)
    environment = {"BITSTREAM": "a.out", "XCL_EMULATION_MODE": "hw_emu"}
    assert subprocess.check_output("./a.out", cwd=tmp_path, env=environment) == b"PASSED\n"
