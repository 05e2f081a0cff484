"""Each vendor's C++ gives the interpreter's bits, or is refused by name."""

import re
import subprocess

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.toolchain import types_directory
from alluvion.ir.types import HostPipe, Stream, float32, int32
from alluvion.memory import Memory
from tests.differential import Options, check, combine, generate, is_faultless, seeds
from tests.hls.designs import check_agrees, floats, gemm, ring


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch):
    flags = "-O0 -Wall -Werror -Wno-unknown-pragmas -Wno-unused-label -Wno-uninitialized"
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


def test_xls_memories(tmp_path):
    built = check_agrees("gemm", "xls", "sw_emu", use_memory=True, project=tmp_path)
    assert "__xls_memory<int32_t, 12> A_memory;" in built
    assert built.hls_code.count("for (") == built.hls_code.count("#pragma hls_pipeline")
    assert (tmp_path / "rewrites.textproto").read_text().count("kind: RAM_1R1W") == 3

    def single(A: int32[4] @ Memory(storage_type="RAM_1P")):
        A[0] = 1

    built = allo.customize(single).build("xls", use_memory=True)
    assert "kind: RAM_1RW depth: 4" in built.rewrites_textproto


SEEDS = seeds(4)


@pytest.mark.parametrize("start", range(0, len(SEEDS), 8))
def test_random_programs_under_ac_types_and_sanitizers(start, monkeypatch):
    # `ac_int` shifts negative numbers.
    flags = "-O0 -fsanitize=address,undefined -fno-sanitize=shift-base -fno-sanitize-recover"
    monkeypatch.setenv("CXXFLAGS", flags)
    programs = [generate(seed, Options(faults=False)) for seed in SEEDS[start : start + 8]]

    def build_catapult(schedule):
        return schedule.build("catapult", "csim")

    assert check(combine(list(filter(is_faultless, programs))), build_catapult)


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
