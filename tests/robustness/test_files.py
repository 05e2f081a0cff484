"""A file is written whole or not at all, and nothing that a user wrote is lost."""

import contextlib
import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alluvion as allo
from alluvion import _files
from alluvion._native import NOTICE
from alluvion.backend import cache
from alluvion.backend.project import write_project
from alluvion.command_line import main
from alluvion.ir.types import int32
from alluvion.search import Exploration, Point
from alluvion.search.checkpoint import Checkpoint
from alluvion.search.isolation import Outcome
from tests.robustness.forks import Fork

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def scale(A: int32[8], gain: int32) -> int32[8]:
    return A * gain


@contextlib.contextmanager
def room_for(size):
    """A write past this size of a file fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not caught.value.filename.endswith("partial")


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def results():
    return Exploration("design", [Point({"size": 1}, {"error": 0.5}, None, "", 0, False)], None)


WRITERS = {
    "program": lambda: allo.customize(scale).build("emulator").save,
    "report": lambda: allo.customize(scale).build("timed").report,
    "page": lambda: results().save,
    "csv": lambda: results().to_csv,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_full_disk_leaves_the_old_file(kind, tmp_path):
    write = WRITERS[kind]()
    write(tmp_path / "kept")
    before = contents(tmp_path)
    for name in ("kept", "new"):
        with room_for(10):
            write(tmp_path / name)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_no_half_line_in_a_checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path / "search.jsonl")
    before = contents(tmp_path)
    with room_for(len(before["search.jsonl"]) + 10):
        checkpoint.record("key", "size=1", Outcome({"error": 1}))
    assert contents(tmp_path) == before


def test_links_modes_and_pipes_stay_what_they_are(tmp_path):
    real, link, pipe = (tmp_path / name for name in ("real", "link", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    _files.write(link, "é")
    assert link.is_symlink() and real.read_bytes() == "é".encode()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        _files.write(pipe, "through")
        assert reader.read() == b"through"
    with pytest.raises(FileNotFoundError, match="absent/file"):
        _files.write(tmp_path / "absent" / "file", "")


def test_a_build_that_fails_leaves_the_old_waveform(tmp_path, monkeypatch):
    (tmp_path / "waves.vcd").write_text("old")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(allo.ToolError):
        module = allo.customize(scale).build(
            "verilog", simulator="icarus", waveform=tmp_path / "waves.vcd"
        )
        module(np.arange(8), 1)
    assert contents(tmp_path) == {"waves.vcd": b"old"}


def test_a_simulator_that_runs_out_of_room_leaves_the_old_waveform(tmp_path):
    def spin(trips: int32) -> int32:
        noise: int32 = 1
        for _ in range(trips):
            noise = noise * 3 ^ noise >> 7
        return noise

    def run_out_of_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        module(10_000)

    (tmp_path / "waves.vcd").write_text("old")
    module = allo.customize(spin).build(
        "verilog", simulator="icarus", waveform=tmp_path / "waves.vcd"
    )
    with pytest.raises(ValueError, match="the simulation of the hardware failed"):
        Fork(run_out_of_room).result()
    assert contents(tmp_path) == {"waves.vcd": b"old"}


# For each kind of project: its options, a file that the schedule changes, and one that it does not.
PROJECTS = {
    "hls": ({"target": "vhls", "mode": "csyn"}, "kernel.cpp", "run.tcl"),
    "verilog": ({"target": "verilog"}, "count.sv", "design.f"),
}


def count(A: int32[8]):
    for i in range(8):
        A[i] += i


@pytest.fixture(params=PROJECTS)
def project(request, tmp_path):
    options, changing, constant = PROJECTS[request.param]

    def build(unrolled=False):
        schedule = allo.customize(count)
        if unrolled:
            schedule.unroll("i", 2)
        schedule.build(project=tmp_path, **options)

    build()
    return build, tmp_path / changing, tmp_path / constant


def edit(path):
    path.write_text(f"{path.read_text()}mine\n")


def test_a_project_is_written_whole(project, tmp_path):
    build, changing, _ = project
    before = contents(tmp_path)
    with room_for(changing.stat().st_size):
        build(unrolled=True)
    assert contents(tmp_path) == before
    build(unrolled=True)
    assert changing.read_bytes() != before[changing.name]
    assert contents(tmp_path).keys() == before.keys()


def test_an_edit_stays_while_the_generated_text_is_the_same(project):
    build, _, constant = project
    edit(constant)
    build(unrolled=True)
    build()
    assert constant.read_text().endswith("mine\n")


def test_a_line_above_the_notice_is_an_edit_like_any_other(project):
    build, _, constant = project
    constant.write_text(f"# Mine.\n{constant.read_text()}")
    build(unrolled=True)
    assert constant.read_text().startswith("# Mine.")


def test_builds_at_once_do_not_take_each_others_files_for_edits(tmp_path):
    def write(number):
        write_project(tmp_path, dict.fromkeys("ab", f"# {NOTICE}\n{number}"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


def test_a_build_that_would_replace_an_edit_is_refused(project, tmp_path):
    build, changing, _ = project
    edit(changing)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=f"{changing.name} has been edited"):
        build(unrolled=True)
    assert contents(tmp_path) == before
    changing.unlink()
    build(unrolled=True)


def test_other_ends_of_lines_are_no_edit(project, tmp_path):
    build, changing, _ = project
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    build(unrolled=True)
    assert b"\r" not in changing.read_bytes()


def test_a_project_with_no_record_keeps_copies(project, tmp_path):
    """The first release wrote the same files, and no record of them."""
    build, _, constant = project
    for ending in (".orig", ".orig1"):
        (tmp_path / ".alluvion.json").unlink()
        edit(constant)
        edited = constant.read_text()
        with pytest.warns(UserWarning, match=f"copies are in {constant.name}{ending}$"):
            build()
        assert (tmp_path / f"{constant.name}{ending}").read_text() == edited


def test_an_edited_file_is_not_removed_once_it_is_obsolete(tmp_path):
    def fails(A: int32[3]):
        assert A[0] > 1000

    allo.customize(count).build("verilog", project=tmp_path)
    edit(tmp_path / "testbench.sv")
    allo.customize(fails).build("verilog", project=tmp_path)
    assert (tmp_path / "testbench.sv").exists() and not (tmp_path / "harness.sv").exists()


DAMAGE = {
    "lost": lambda file: file.unlink(),
    "cut short": lambda file: file.write_bytes(b"pro"),
    "changed": lambda file: file.write_bytes(b"prigram"),
    "not executable": lambda file: file.chmod(0o600),
    "emptied": lambda file: [each.unlink() for each in file.parent.iterdir()],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_entry_is_built_again(damage, tmp_path, monkeypatch):
    def build(directory):
        (directory / "program").write_bytes(b"program")
        (directory / "program").chmod(0o700)

    monkeypatch.setenv("ALLUVION_CACHE", str(tmp_path))
    program = cache.entry(["a"], build) / "program"
    DAMAGE[damage](program)
    assert cache.entry(["a"], build) == program.parent
    assert program.read_bytes() == b"program" and os.access(program, os.X_OK)


@pytest.mark.parametrize("output", ["design.py", "link", "sizes_of_design.py", "A.npy"])
@pytest.mark.parametrize("command", [["opt", "--jit"], ["report"]], ids=["opt", "report"])
def test_a_command_does_not_replace_its_input(command, output, tmp_path, monkeypatch):
    (tmp_path / "sizes_of_design.py").write_text("from alluvion.ir.types import int32\nN = 2")
    (tmp_path / "design.py").write_text(
        "from sizes_of_design import *\ndef top(A: int32[N]):\n    A[0] = 1\n"
    )
    (tmp_path / "link").symlink_to("design.py")
    np.save(tmp_path / "A.npy", np.zeros(2, np.int32))
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    words = [*command, "design.py", "--top", "top", "--input", "A.npy", "-o", output]
    # The command changes this process's modules and arguments.
    assert Fork(lambda: main(words)).result() == 1
    assert contents(tmp_path) == before
