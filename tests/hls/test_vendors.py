"""Each vendor's C++ gives the interpreter's bits, or is refused by name."""

import copy
import re
import subprocess

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.toolchain import types_directory
from alluvion.encoding import Encoding, alveo_u250
from alluvion.ir.types import (
    Fixed,
    HostPipe,
    Int,
    Stream,
    Struct,
    UInt,
    bfloat16,
    float32,
    int4,
    int32,
)
from alluvion.memory import Memory
from tests.hls.designs import check_agrees, floats, gemm, ring


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch):
    flags = "-O0 -Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-unused-label"
    monkeypatch.setenv("CXXFLAGS", flags)


@pytest.mark.parametrize(
    ("target", "design"),
    [
        *[("catapult", design) for design in ("numbers", "floats", "ring")],
        *[(target, design) for target in ("ihls", "tapa") for design in ("numbers", "ring")],
        ("xls", "numbers"),
    ],
)
def test_c_simulation_agrees(target, design):
    check_agrees(design, target)


Pair = Struct({"flag": UInt(1), "level": Int(11)})
Tiles = int4[3, 5] @ Encoding("matmul", operand=0)


@df.region()
def mixed(T: Tiles, F: bfloat16[2], Q: Fixed(70, 30)[2], total: Int(100)[1]):
    pairs: Stream[Pair, 1]
    halves: Stream[bfloat16[2], 1]
    exact: Stream[Fixed(70, 30), 2]
    flags: Stream[bool, 1]

    @df.kernel(mapping=[1], args=[T])
    def send(t: Tiles):
        pair: Pair
        pair.level = t[2, 4] * t[1, 0]
        pairs.put(pair)
        block: bfloat16[2] = t[0, 1]
        halves.put(block)
        exact.put(t[1, 1])
        flags.put(t[0, 0] < 0)

    @df.kernel(mapping=[1], args=[F, Q, total])
    def receive(f: bfloat16[2], q: Fixed(70, 30)[2], out: Int(100)[1]):
        pair: Pair = pairs.get()
        block: bfloat16[2] = halves.get()
        f[0] = block[1]
        q[1] = exact.get()
        out[0] = (pair.level << 5) + flags.get()


@pytest.mark.parametrize("target", ["ihls", "tapa"])
def test_streams_of_every_kind_and_an_encoding(target):
    schedule = allo.customize(mixed)
    schedule.place(alveo_u250)
    reference, built = schedule.build("interpreter"), schedule.build(target, "csim")
    arguments = [np.arange(-7, 8, dtype=np.int8).reshape(3, 5)]
    arguments += [np.zeros(shape, dtype) for _, dtype, shape in reference.parameters[1:]]
    own = copy.deepcopy(arguments)
    built(*own), reference(*arguments)
    assert [each.tolist() for each in own] == [each.tolist() for each in arguments]


def test_catapult_synthesises_floats_as_integers(tmp_path):
    code = allo.customize(floats).build("catapult", "csyn", tmp_path).hls_code
    assert "void floats(uint32_t X[4], uint16_t H[4])" in code
    assert not re.search(r"\b(float|double)\b", re.sub("//.*", "", code))
    assert "PASSED" in subprocess.check_output(["make", "csim"], cwd=tmp_path, text=True)


def test_xls_memories(tmp_path):
    built = check_agrees("gemm", "xls", "sw_emu", use_memory=True, project=tmp_path)
    assert "__xls_memory<int32_t, 12> A_memory;" in built
    assert built.hls_code.count("for (") == built.hls_code.count("#pragma hls_pipeline")
    assert (tmp_path / "rewrites.textproto").read_text().count("kind: RAM_1R1W") == 3
    assert "=A_memory:1R1W:A_memory__read_req:A_memory__read_resp:" in built.files["Makefile"]

    def single(A: int32[4] @ Memory(storage_type="RAM_1P")):
        A[0] = 1

    built = allo.customize(single).build("xls", use_memory=True)
    assert "kind: RAM_1RW depth: 4" in built.rewrites_textproto


def test_xls_has_one_mark_on_each_loop_and_no_doubles_that_it_would_round():
    def kernel(A: Fixed(48, 40)[4]):
        for n in range(4):
            tenth: Fixed(48, 40) = 0.1
            A[n] = A[n] + tenth

    schedule = allo.customize(kernel)
    schedule.unroll("n", factor=2)
    schedule.pipeline("n")
    built = schedule.build("xls", "csim")
    assert re.search(r"{\n *#pragma hls_unroll 2\n *for", built.hls_code)
    assert "from_bits<XlsFixed<48, 8, true>>" in built
    found, wanted = np.arange(4.0), np.arange(4.0)
    built(found), schedule.build("interpreter")(wanted)
    assert found.tolist() == wanted.tolist()


@df.region()
def negate(source: int32[4], target: int32[4]):
    items: Stream[int32, 1]

    @df.kernel(mapping=[1], args=[source])
    def send(a: int32[4]):
        for n in range(4):
            items.put(a[n])

    @df.kernel(mapping=[1], args=[target])
    def receive(b: int32[4]):
        for n in range(4):
            b[n] = -items.get()


@df.region()
def both(A: int32[4], B: int32[4], C: int32[4]):
    negate(A, B)
    negate(A, C)


def wrapper(A: int32[4], B: int32[4], C: int32[4]):
    both(A, B, C)


def in_turn(A: int32[4], B: int32[4]):
    negate(A, B)
    A[0] = B[1]


@pytest.mark.parametrize("target", ["ihls", "tapa"])
def test_regions_within_regions_become_tasks(target):
    A, B, C = np.arange(12, dtype=np.int32).reshape(3, 4)
    allo.customize(wrapper).build(target, "csim")(A, B, C)
    assert B.tolist() == C.tolist() == [0, -1, -2, -3]


@pytest.mark.parametrize(
    ("target", "pipelined", "unrolled"),
    [
        ("catapult", "#pragma hls_pipeline_init_interval 2", "#pragma hls_unroll yes"),
        ("ihls", "[[intel::initiation_interval(2)]]", "#pragma unroll"),
    ],
)
def test_a_schedule_is_written_before_its_loop(target, pipelined, unrolled):
    schedule = allo.customize(gemm)
    schedule.pipeline("j", initiation_interval=2)
    schedule.unroll("k")
    schedule.partition("A")
    code = schedule.build(target).hls_code
    for mark, counter in [(pipelined, "j"), (unrolled, "k")]:
        assert re.search(rf"{re.escape(mark)}\n.*for \(int {counter} ", code)
    assert "#pragma HLS" not in code


@df.region()
def echo():
    given: HostPipe[int32, 4]
    doubled: HostPipe[int32, 4]

    @df.kernel(mapping=[1])
    def double():
        for n in range(8):
            doubled.put(2 * given.get())


def test_host_pipes_take_each_vendors_form(tmp_path):
    schedule = df.customize(echo)
    assert "using given = sycl::ext::intel::experimental::pipe<" in schedule.build("ihls")
    assert "interface axis port=given" in schedule.build("vitis_hls", project=tmp_path / "amd")
    assert "ac_channel< int32_t > &given" in schedule.build("catapult")


@pytest.mark.parametrize("target", ["vitis_hls", "ihls", "tapa"])
def test_kernels_that_are_alike_share_a_function(target):
    @df.region()
    def chain(total: int32[6]):
        links: Stream[int32, 1][6]

        @df.kernel(mapping=[6], args=[total])
        def step(out: int32[6]):
            n = df.get_pid()
            value: int32 = 1
            with allo.meta_if(n > 0):
                value = 3 * links[n].get()
            with allo.meta_if(n < 5):
                links[n + 1].put(value)
            out[5 - n] = value

    built, total = df.build(chain, target), np.zeros(6, np.int32)
    assert built.hls_code.count("void step") == 3
    built(total)
    assert total.tolist() == [243, 81, 27, 9, 3, 1]


def test_catapults_own_channel_takes_the_code(tmp_path):
    allo.customize(ring).build("catapult", project=tmp_path)
    command = ["c++", "-fsyntax-only", f"-I{types_directory('ac')}", tmp_path / "kernel.cpp"]
    subprocess.run(command, check=True)


@df.region()
def polling(flags: int32[1]):
    items: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[flags])
    def put(seen: int32[1]):
        seen[0] = items.full()
        items.put(1)

    @df.kernel(mapping=[1])
    def get():
        items.get()


def open_size(A: float32[...]):
    A[0] = 1.0


@pytest.mark.parametrize(
    ("target", "kernel", "cause"),
    [
        ("catapult", polling, r"Catapult cannot take `full\(\)`"),
        ("ihls", polling, r"Intel SYCL cannot take `full\(\)`"),
        ("ihls", in_turn, "a region that is called from a kernel or beside other work"),
        ("tapa", echo, "TAPA cannot take host pipes"),
        ("tapa", open_size, "open size"),
        ("xls", floats, "XLS cannot take floating point"),
        ("xls", ring, "XLS cannot take streams"),
    ],
)
def test_refusals(target, kernel, cause):
    with pytest.raises(allo.CompileError, match=cause):
        allo.customize(kernel).build(target)


@pytest.mark.parametrize("target", ["ihls", "tapa", "xls"])
def test_names_that_a_vendor_uses(target):
    def Top(queue: int32[2], h: int32, sycl: int32, tapa: int32, ac_int: int32, block: int32):
        queue[0] = h + sycl * tapa - ac_int + block

    output = np.zeros(2, np.int32)
    allo.customize(Top).build(target, "csim")(output, 1, 2, 3, 4, 5)
    assert output.tolist() == [8, 0]
