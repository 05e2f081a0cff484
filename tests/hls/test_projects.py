"""Projects, and the plumbing around vendors' tools, with stand-ins for the tools."""

import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
from alluvion.backend import hls
from alluvion.ir.types import int32
from tests.hls.designs import check_agrees, gemm, gemm_arguments, numbers, ring

# Tcl itself reads the script, and prints each of the vendor's commands.
TCL_TOOL = """#!/usr/bin/env tclsh
proc unknown {args} { puts "ran $args" }
proc save {path text} {
  file mkdir [file dirname $path]; set f [open $path w]; puts $f $text; close $f
}
proc csynth_design {} { save out.prj/solution1/syn/report/csynth.xml {<profile>
<PerformanceEstimates>
<SummaryOfTimingAnalysis><EstimatedClockPeriod>2.25</EstimatedClockPeriod></SummaryOfTimingAnalysis>
<SummaryOfOverallLatency><Worst-caseLatency>41</Worst-caseLatency>
<Interval-max>undef</Interval-max></SummaryOfOverallLatency></PerformanceEstimates>
<AreaEstimates><Resources><DSP>3</DSP><LUT>512</LUT></Resources></AreaEstimates></profile>} }
proc go {step} { save out/gemm.v1/rtl.rpt "Design Total: 9 41 43 0 0" }
proc wait_on_run {run} {
  save build_vivado/system.runs/impl_1/system_wrapper.bit bits
  save build_vivado/system.gen/sources_1/bd/system/hw_handoff/system.hwh ports
}
rename exit leave
proc exit {} {}
source [lindex $argv end]
"""
AWKWARD = "a b'c\"$(d) [e]#"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a stand-in for a tool on the PATH."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CXXFLAGS", "-O0")

    def write(name, text=TCL_TOOL):
        (directory / name).write_text(text)
        (directory / name).chmod(0o755)

    return write


def test_the_test_bench_checks_the_design(tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O0")
    project = tmp_path / AWKWARD
    allo.customize(numbers).build("vitis_hls", "csyn", project)
    made = subprocess.run(["make", "csim"], cwd=project, capture_output=True, text=True)
    assert made.stdout.splitlines()[-2:].count("PASSED"), made.stderr
    *lines, last = (project / "vectors.txt").read_text().splitlines()
    (project / "vectors.txt").write_text("\n".join([*lines, f"{int(last, 16) ^ 1:08x}", ""]))
    checked = subprocess.run("./testbench", cwd=project, capture_output=True, text=True)
    assert checked.returncode == 1 and "element 0 of result is wrong" in checked.stdout


@pytest.mark.parametrize("wrap_io", [True, False])
def test_arrays_are_axi_masters(wrap_io, tmp_path):
    code = allo.customize(gemm).build("vitis_hls", project=tmp_path, wrap_io=wrap_io).hls_code
    assert 'extern "C" void gemm(' in code
    assert "interface m_axi port=B offset=slave bundle=gmem1 depth=6" in code
    assert "interface s_axilite port=bias\n" in code
    assert ("load_buf0(A, buf0);" in code) == wrap_io


@pytest.mark.parametrize("target", ["vivado_hls", "vitis_hls", "catapult"])
def test_synthesis_shows_progress_and_gives_the_report(target, install, tmp_path, capsys):
    install(target)
    built = allo.customize(gemm).build(
        target, "csyn", tmp_path / AWKWARD, configs={"frequency": 250}
    )
    report = built()
    assert report.latency == 41
    if target == "catapult":
        assert report.interval == 43 and "-CLOCK_PERIOD 4.000" in capsys.readouterr().out
    else:
        assert (report.interval, report.period_ns) == (None, 2.25)
        assert report.resources == {"DSP": 3, "LUT": 512}
        assert "ran create_clock -period 4.000" in capsys.readouterr().out


def test_the_tool_of_vitis_2025(install, tmp_path):
    install("vitis-run", f'{TCL_TOOL}\nif {{$argv ne "--mode hls --tcl run.tcl"}} {{ leave 1 }}')
    assert hls.is_available("vitis_hls")
    assert (
        allo.customize(gemm).build("vitis_hls", "csyn", tmp_path / "p")(shell=False).latency == 41
    )
    made = subprocess.check_output(["make", "-n", "csyn"], cwd=tmp_path / "p", text=True)
    assert "vitis-run --mode hls --tcl run.tcl" in made


def test_tapas_report(install, tmp_path):
    report = '{"performance": {"clock_period": "2.5"}, "area": {"total": {"LUT": 7}}}'
    install("tapa", f"#!/bin/sh\nmkdir work.out\necho '{report}' > work.out/report.json\n")
    built = allo.customize(gemm).build("tapa", "csyn", tmp_path / "p")
    assert ".invoke(gemm_task, A, B, bias, " in built
    report = built(shell=False)
    assert (report.period_ns, report.resources) == (2.5, {"LUT": 7})


def test_catapult_is_told_the_depths_of_channels(tmp_path):
    script = allo.customize(ring).build("catapult", project=tmp_path).files["run.tcl"]
    assert "go assembly\ndirective set /ring/there_0:cns -FIFO_DEPTH 1\n" in script


def test_the_host_links_with_xrt_itself(tmp_path, monkeypatch):
    monkeypatch.delenv("XILINX_XRT", raising=False)
    allo.customize(numbers).build("vitis_hls", project=tmp_path)
    flags = "CXXFLAGS=-O0 -Wall -Werror $(OPEN_HEADERS)"
    subprocess.run(["make", "host", flags], cwd=tmp_path, check=True)


def test_a_failing_tool_is_quoted(install, tmp_path):
    install("vitis_hls", "#!/bin/sh\necho 'ERROR: no licence'\nexit 3\n")
    with pytest.raises(allo.ToolError, match=r"(?s)status 3.*no licence"):
        allo.customize(gemm).build("vitis_hls", "csyn", tmp_path / "p")(shell=False)


@pytest.mark.parametrize("target", hls.TARGETS)
def test_a_missing_tool_is_named_and_the_project_is_there(target, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("MGC_HOME", raising=False)
    built = allo.customize(gemm).build(target, "csyn", tmp_path)
    with pytest.raises(allo.ToolError, match="not on the PATH: install"):
        built()
    assert {"Makefile", "kernel.cpp", "testbench.cpp", "vectors.txt"} <= set(os.listdir(tmp_path))


def test_the_xrt_host_carries_calls(install, tmp_path, monkeypatch):
    install("v++", '#!/bin/sh\necho "$@" >> tool.log\nfor last; do :; done\ntouch "$last"\n')
    install("emconfigutil", "#!/bin/sh\n")
    xrt = tmp_path / "xrt"
    (xrt / "include" / "xrt").mkdir(parents=True)
    (xrt / "lib").mkdir()
    (xrt / "lib" / "libxrt_coreutil.a").write_text("!<arch>\n")
    (xrt / "include/xrt/xrt_bo.h").write_text(
        Path(__file__).with_name("xrt_stand_in.h").read_text()
    )
    for name in ("xrt_device.h", "xrt_kernel.h"):
        (xrt / "include" / "xrt" / name).touch()
    monkeypatch.setenv("XILINX_XRT", str(xrt))
    monkeypatch.setenv("XDEVICE", "a platform")
    monkeypatch.setenv("CXXFLAGS", "-O0 kernel.cpp")
    configs = {"hbm_mapping": {"A": 2, "output_0": "DDR[1]"}}
    project = tmp_path / AWKWARD
    check_agrees("gemm", "vitis_hls", "hw_emu", project=project, configs=configs)
    assert (project / "gemm.cfg").read_text().endswith("gemm_1.A:HBM[2]\nsp=gemm_1.res3:DDR[1]\n")
    compiled, linked = (project / "tool.log").read_text().splitlines()
    assert "--target hw_emu --platform a platform" in compiled and "--config gemm.cfg" in linked


@pytest.mark.parametrize("device", ["pynqz2", "ultra96v2"])
def test_a_pynq_overlay_and_its_driver(device, install, tmp_path, monkeypatch):
    install("vitis_hls")
    install("vivado")
    schedule = allo.customize(gemm)
    schedule.build("pynq", "impl", tmp_path / "p", configs={"device": device})(shell=False)
    assert sorted(os.listdir(tmp_path / "p" / "deploy")) == ["deploy.py", "gemm.bit", "gemm.hwh"]

    names = ["A_1", "A_2", "B_1", "B_2", "bias", "res3_1", "res3_2"]
    registers, buffers = {}, []

    class Buffer(np.ndarray):
        flush = invalidate = lambda self: None

    def allocate(shape, dtype):
        buffers.append(np.zeros(shape, dtype).view(Buffer))
        buffers[-1].device_address = len(buffers) - 1
        return buffers[-1]

    def read(offset):
        A, B, C = (
            np.asarray(buffers[registers[names.index(f"{n}_1") + 1]]) for n in ("A", "B", "res3")
        )
        C[:] = A @ B + registers[names.index("bias") + 1]
        return 2 * registers[0]

    offsets = {name: {"address_offset": n + 1} for n, name in enumerate(names)}
    kernel = types.SimpleNamespace(write=registers.__setitem__, read=read)
    overlay = types.SimpleNamespace(gemm_0=kernel, ip_dict={"gemm_0": {"registers": offsets}})
    board = types.SimpleNamespace(allocate=allocate, Overlay=lambda path: overlay)
    monkeypatch.setitem(sys.modules, "pynq", board)
    spec = importlib.util.spec_from_file_location("deploy", tmp_path / "p/deploy/deploy.py")
    spec.loader.exec_module(deploy := importlib.util.module_from_spec(spec))
    assert (deploy.run(*gemm_arguments()) == schedule.build()(*gemm_arguments())).all()


@pytest.mark.parametrize("name", ["Makefile", "run.tcl", "vectors.txt"])
def test_nothing_is_written_beside_a_users_file(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        allo.customize(gemm).build("vitis_hls", project=tmp_path)
    assert os.listdir(tmp_path) == [name]


def test_a_design_that_never_ends_gets_no_vectors(tmp_path):
    def spin(A: int32[1]):
        while A[0] != 12345:
            A[0] = A[0] & 7

    allo.customize(gemm).build("vhls", project=tmp_path)
    allo.customize(spin).build("vhls", project=tmp_path)
    assert not (tmp_path / "vectors.txt").exists()


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ({"device": "u281"}, "unknown device"),
        ({"device": "xc7; exit"}, "not the name of a device"),
        ({"frequency": 0}, "in MHz"),
        ({"frequncy": 100}, "has no 'frequncy'"),
        ({"hbm_mapping": {"bias": 0}}, "not one of the kernel's arrays"),
        ({"hbm_mapping": {"A": "HBM[0]\nslr=1"}}, "not a memory"),
    ],
)
def test_bad_settings(configs, cause, tmp_path):
    with pytest.raises((allo.CompileError, ValueError), match=cause):
        allo.customize(gemm).build("vitis_hls", "hw", tmp_path, configs=configs)
    assert not os.listdir(tmp_path)
