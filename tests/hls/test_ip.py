"""A user's own C++ function, called from Python, from kernels and in projects."""

import _thread
import subprocess
import threading

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Int, Stream, int32
from tests.robustness.forks import Fork

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SOURCE = """
#include "gain.h"
#define ROWS 2
typedef int word;
// It reads its output too.
short accumulate(const word in[ROWS][3], word *out, signed char offset, bool twice) {
  for (int n = 0; n < 6; n++) out[n] += in[n / 3][n % 3] * GAIN * (1 + twice) + offset;
  return out[5];
}
void refer(int &value) { value = 1; }
"""
ROWS = np.arange(6, dtype=np.int32).reshape(2, 3)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ip") / "my $files' [#1]"
    directory.mkdir()
    (directory / "gain.h").write_text("#define GAIN 10\n")
    (directory / "mine.cpp").write_text(SOURCE)
    return directory


@pytest.fixture(scope="module")
def accumulate(directory):
    return allo.IPModule("accumulate", directory / "mine.cpp")


def test_a_call_from_python_is_checked(accumulate):
    out = np.ones(6, np.int32)
    assert accumulate(ROWS, out, -3, True) == 98
    assert out.tolist() == [-2, 18, 38, 58, 78, 98]
    with pytest.raises((TypeError, ValueError), match="shape"):
        accumulate(ROWS[:1], out, 0, False)


@pytest.mark.parametrize("target", ["llvm", "vitis_hls"])
def test_a_call_from_a_kernel(accumulate, target, tmp_path):
    def top(A: int32[2, 3]) -> int32[6]:
        B: int32[6]
        for n in range(2):
            B[0] = accumulate(A, B, -1, n)
        return B

    schedule = allo.customize(top)
    assert schedule.build(target, "csim", tmp_path)(ROWS).tolist() == [148, 28, 58, 88, 118, 148]
    with pytest.raises(ValueError, match=r"`accumulate` is C\+\+"):
        schedule.build("interpreter")(ROWS)
    if target == "vitis_hls":
        made = subprocess.run(["make", "csim"], cwd=tmp_path, capture_output=True, text=True)
        assert "there is no vectors.txt" in made.stderr


def test_a_call_from_a_region(accumulate):
    @df.region()
    def top(A: int32[2, 3], B: int32[6]):
        offsets: Stream[int32, 1]

        @df.kernel(mapping=[1])
        def choose():
            offsets.put(4)

        @df.kernel(mapping=[1], args=[A, B])
        def work(a: int32[2, 3], b: int32[6]):
            accumulate(a, b, offsets.get(), False)

    out = np.zeros(6, np.int32)
    df.build(top, target="simulator")(ROWS, out)
    assert out.tolist() == [4, 14, 24, 34, 44, 54]


def test_ap_int_and_streams_inside(tmp_path):
    (tmp_path / "flip.cpp").write_text("""
        #include <ap_int.h>
        #include <hls_stream.h>
        void flip(ap_int<12> items[4], ap_int<12> by) {
          hls::stream<ap_int<12> > waiting;
          for (int n = 0; n < 4; n++) waiting.write(items[n] * by);
          for (int n = 3; !waiting.empty(); n--) items[n] = waiting.read();
        }""")
    flip = allo.IPModule("flip", tmp_path / "flip.cpp")

    def top(A: Int(12)[4]):
        flip(A, -2)

    items = np.array([1, -2, 3, 1500], np.int16)
    allo.customize(top).build()(items)
    assert items.tolist() == [1096, -6, 4, -2]


def test_bad_functions(directory):
    with pytest.raises(allo.CompileError, match="parameter 1 of `refer`"):
        allo.IPModule("refer", directory / "mine.cpp")
    with pytest.raises(allo.ToolError, match="absent"):
        allo.IPModule("absent", directory / "mine.cpp")
    with pytest.raises(FileNotFoundError):
        allo.IPModule("refer", directory / "absent.cpp")


FRAGILE = """
#include <cstdlib>
#include <stdexcept>
int depth(volatile int n) { volatile char room[999] = {}; return n ? depth(n + 1) + room[0] : 0; }
int fragile(int how, int *items) {
  static int calls;
  if (how == 1) return *(volatile int *)nullptr;
  if (how == 2) throw std::runtime_error("no");
  if (how == 3) std::exit(0);
  if (how == 4) return calls / *(volatile int *)items;
  if (how == 5) return depth(1);
  if (how == 6) items[4] = 1;
  while (how == 7) *(volatile int *)items = 0;
  return ++calls;
}
int main() { return 1; }
"""


@pytest.fixture(scope="module")
def fragile(directory):
    (directory / "fragile.cpp").write_text(FRAGILE)
    return allo.IPModule("fragile", directory / "fragile.cpp")


@pytest.mark.parametrize(
    ("how", "cause"),
    list(enumerate(["SIGSEGV", "SIGABRT", "exit status: 0", "SIGFPE", "SIGSEGV", "SIGSEGV"], 1)),
)
def test_a_crash_is_an_exception_on_the_callers_line(fragile, how, cause):
    def top(how: int32) -> int32:
        items: int32[4] = 0
        return fragile(how, items)

    built = allo.customize(top).build()
    with pytest.raises(ValueError, match=rf"(?s)`fragile` crashed.*{cause}.*fragile\(how, items\)"):
        built(how)
    assert [built(0), built(0)] == [1, 2]


def test_a_function_that_never_returns_can_be_interrupted(fragile):
    items = np.zeros(4, np.int32)
    fragile(0, items)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fragile(7, items)
    assert fragile(0, items) == 1


def test_a_crash_while_loading(tmp_path):
    (tmp_path / "early.cpp").write_text("int first = (__builtin_trap(), 0); void late() {}")
    with pytest.raises(allo.ToolError, match="crashed as it was loaded"):
        allo.IPModule("late", tmp_path / "early.cpp")


def test_each_build_has_its_own_statics_and_a_fork_goes_on_from_them(tmp_path, capfd):
    source = '#include <cstdio>\nint add(int a) { static int n; puts("called"); return n += a; }'
    (tmp_path / "add.cpp").write_text(source)
    add = allo.IPModule("add", tmp_path / "add.cpp", link_hls=False)

    def top(a: int32) -> int32:
        return 100 // add(a)

    schedule = allo.customize(top)
    assert add(7) == 7
    for built in (schedule.build(), schedule.build(), schedule.build("vhls", "csim")):
        assert [built(1), built(1)] == [100, 50]
        capfd.readouterr()
        assert Fork(lambda: built(2)).result() == 25
        assert capfd.readouterr().out == "called\n"
        assert built(3) == 20
        with pytest.raises(ZeroDivisionError):
            built(-5)
        assert built(10) == 10
    assert add(0) == 7


@pytest.mark.parametrize("edited", ["offset.cpp", "my $lib #1/inner.h"])
def test_an_edit_of_the_file_or_of_a_header_is_noticed(edited, tmp_path):
    library = tmp_path / "my $lib #1"
    library.mkdir()
    (library / "inner.h").write_text("#define INNER 1\n")
    (tmp_path / "outer.h").write_text("#include <inner.h>\n")
    source = '#include "outer.h"\nint offset(int a) { return a + INNER + 1; }'
    (tmp_path / "offset.cpp").write_text(source)
    offset = allo.IPModule("offset", tmp_path / "offset.cpp", [library], link_hls=False)

    def top(a: int32) -> int32:
        return offset(a)

    schedule = allo.customize(top)
    built, not_compiled = schedule.build(), schedule.build("vhls", "csim")
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("1", "5"))
    for use in (schedule.build, lambda: schedule.build("vhls"), lambda: not_compiled(0)):
        with pytest.raises(allo.CompileError, match=f"{edited[-7:]} has changed since `offset`"):
            use()
    assert built(0) == 2


def test_a_search_carries_the_function_to_its_workers_and_notices_an_edit(tmp_path):
    def search(value):
        (tmp_path / "fixed.cpp").write_text(f"int fixed() {{ return {value}; }}")
        fixed = allo.IPModule("fixed", tmp_path / "fixed.cpp", link_hls=False)
        options = {"checkpoint": tmp_path / "search.jsonl", "progress": False}
        [point] = allo.explore(lambda size: fixed(), {"size": [1]}, **options)
        return point.failure or point["error"]

    assert [search(3), search(4)] == [3, 4]


def test_one_array_twice_is_refused(tmp_path):
    (tmp_path / "copy.cpp").write_text("void copy(const int a[2], int b[2]) { b[0] = a[1]; }")
    copy = allo.IPModule("copy", tmp_path / "copy.cpp")

    def top(A: int32[2]):
        copy(A, A)

    with pytest.raises(allo.CompileError, match="one array twice"):
        allo.customize(top)
