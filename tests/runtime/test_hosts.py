"""Hosts in C, Rust and pyopencl, and the ports of the generated C++."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import alluvion.dataflow as df
from alluvion import runtime
from alluvion.backend import hls
from alluvion.command_line import main
from alluvion.ir.types import HostPipe, Packet, int16, int32
from tests.runtime import designs
from tools.build_backend import ROOT, install_driver

HERE = Path(__file__).parent
SUMS = " ".join(map(str, 10 * np.convolve(np.arange(1, 9), [1] * 4)[:8])) + "\n"


def compile_c(source, directory):
    command = ["cc", "-Wall", "-Werror", source, "-o", directory / "host", "-lOpenCL"]
    subprocess.run(command, check=True)
    return directory / "host"


def test_the_example_in_each_language(saved, run_host, rust_example, tmp_path):
    examples = ROOT / "examples" / "host_pipes"
    assert run_host(sys.executable, examples / "smooth.py") == SUMS
    assert run_host(compile_c(examples / "smooth.c", tmp_path), saved["smooth"]) == SUMS
    assert run_host(rust_example("smooth"), saved["smooth"]) == SUMS


def test_a_saved_program_loads_whatever_the_number_of_threads(saved, monkeypatch):
    monkeypatch.setenv("ALLUVION_NUM_THREADS", "7")
    programs = [runtime.load(saved[name]) for name in ("relay", "smooth")]
    with programs[1].launch(2) as run:
        run.pipes["samples"].write([1, 2])
        assert run.pipes["results"].read(2).tolist() == [2, 6]


def test_the_driver_holds_no_compiler():
    command = ["cargo", "tree", "--package=alluvion-opencl", "--edges=normal", "--prefix=none"]
    tree = subprocess.check_output(command, cwd=ROOT, text=True)
    linked = {line.split()[0] for line in tree.splitlines()}
    compiler = {f"alluvion-{name}" for name in ("frontend", "transform", "cpu", "rtl", "hls")}
    assert "alluvion-native" in linked and not linked & compiler


def test_a_host_with_no_compiler_says_how_to_renew_an_old_file(rust_example):
    old = ROOT / "tests" / "stored" / "f90b5e7" / "scale.alv"
    finished = subprocess.run([rust_example("smooth"), old], capture_output=True, text=True)
    assert finished.returncode != 0 and "runtime.load(path).save(path" in finished.stderr


def test_soak(saved, run_host, rust_example):
    items = str(designs.SOAK_ITEMS)
    assert run_host(rust_example("soak"), saved["relay"], items).startswith(f"{items} items")


def test_clinfo_completes(run_host):
    report = run_host("clinfo")
    assert "alluvion emulated board" in report and "cl_intel_program_scope_host_pipe" in report


def test_opencl_from_c(saved, run_host, tmp_path):
    assert run_host(compile_c(HERE / "opencl_host.c", tmp_path), saved["scale"]) == "passed\n"


def test_pyopencl(run_host, tmp_path):
    def axpy(x: int32[4], y: int32[4], factor: int32):
        for i in range(4):
            y[i] += factor * x[i]

    df.build(axpy, target="emulator").save(tmp_path / "axpy.alv")
    script = """if True:
        import sys, numpy as np, pyopencl as cl
        context = cl.Context(cl.get_platforms()[0].get_devices())
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        program = cl.Program(context, context.devices, [open(sys.argv[1], "rb").read()]).build()
        values = np.arange(4, dtype=np.int32)
        x, y = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(2))
        event = program.axpy(queue, (1,), None, x, y, np.int32(10))
        cl.enqueue_copy(queue, values, y)
        print(values, event.profile.end > event.profile.start)
    """
    assert run_host(sys.executable, "-c", script, tmp_path / "axpy.alv") == "[ 0 11 22 33] True\n"
    run_host(sys.executable, HERE / "opencl_buffers.py", tmp_path / "axpy.alv")


def test_the_command_prints_the_drivers_path(capsys):
    if not (ROOT / "python" / "alluvion" / "lib").exists():
        install_driver("dev")
    assert main(["icd"]) == 0
    assert b"clIcdGetPlatformIDsKHR" in Path(capsys.readouterr().out.strip()).read_bytes()


def test_host_pipes_are_axi_stream_ports(tmp_path):
    @df.region()
    def top(words: HostPipe[Packet(int16), 4], count: int32):
        negated: HostPipe[Packet(int16), 4]
        sums: HostPipe[int32, 4]

        @df.kernel(mapping=[1])
        def negate():
            total: int32 = 0
            for i in range(count):
                word = words.get()
                total += word["data"]
                negated.put({"data": -word["data"], "start": word["start"], "end": word["end"]})
            sums.put(total)

    code = df.build(top, project=tmp_path).hls_code
    for name in ("words", "negated", "sums"):
        assert f"#pragma HLS interface axis port={name}" in code
    (tmp_path / "main.cpp").write_text("""
        #include "kernel.cpp"
        #include <cstdio>
        int main() {
          hls::stream<ap_axiu<16, 1, 0, 0>> words, negated;
          hls::stream<int32_t> sums;
          words.write({5, 3, 3, 1, 0});
          words.write({7, 3, 3, 0, 1});
          top(words, 2, negated, sums);
          for (int i = 0; i < 2; i++) {
            auto beat = negated.read();
            printf("%d %d %d, ", (int16_t)beat.data, (int)beat.user, (int)beat.last);
          }
          printf("%d", sums.read());
        }""")
    includes = [Path(hls.__file__).with_name("include"), hls.ap_types_directory()]
    command = ["c++", "-std=c++17", *(f"-isystem{path}" for path in includes), "main.cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out", text=True) == "-5 1 0, -7 0 1, 12"
