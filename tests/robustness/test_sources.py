"""Kernels as people write and keep them: in cells, factories and files of every kind."""

import importlib.util
import linecache
import os
import signal
import subprocess
import sys
import time
import types

import pytest

import alluvion as allo
from alluvion.ir.types import float32, int8, int32

TEXT = "from alluvion.ir.types import *\ndef größe(ä: int32) -> int32:\n\t# é\n\treturn 7 // ä"


def load(path, data):
    path.write_bytes(data)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def check_division(kernel, line):
    built = allo.customize(kernel).build()
    assert built(2) == 3
    with pytest.raises(ZeroDivisionError, match=rf"{line} \|\s+return 7 // ä"):
        built(0)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_line_endings_and_marks(tmp_path, mark, ending):
    text = mark + TEXT.replace("\n", ending)
    check_division(text, 4)
    check_division(load(tmp_path / "my kernel.py", text.encode()).größe, 4)


def test_a_declared_encoding(tmp_path):
    data = f"# coding: latin-1\n{TEXT}".encode("latin-1")
    check_division(load(tmp_path / "old.py", data).größe, 5)


def test_a_file_edited_after_its_import_is_refused(tmp_path):
    path = tmp_path / "edited.py"
    module = load(path, TEXT.encode())
    path.write_bytes(f"{TEXT}\n# Only a comment.\n".encode())
    check_division(module.größe, 4)
    path.write_bytes(TEXT.replace("7 //", "100 +").encode())
    os.utime(path, (time.time() + 1,) * 2)
    with pytest.raises(allo.CompileError, match="has changed since `größe` was defined"):
        allo.customize(module.größe)


LOCAL = (
    "from alluvion.ir.types import *\ndef twice(a: int32) -> int32:\n t: int32 = a * 2\n return t\n"
)


@pytest.mark.parametrize("edited", ["t: int16", "a: int16", "-> int16"])
def test_an_edited_annotation_is_refused(edited, tmp_path):
    """It leaves the function's bytecode as it was, and here the size of the file too."""
    path, text = tmp_path / "edited.py", LOCAL.replace(edited.replace("16", "32"), edited)
    old = load(path, LOCAL.encode()).twice
    os.utime(path, (1, 1))
    new = load(path, text.encode()).twice
    with pytest.raises(allo.CompileError, match="has changed since `twice` was defined"):
        allo.customize(old)
    assert "i16" in str(allo.customize(new).module)


def test_an_edit_of_the_running_script_is_refused(tmp_path):
    script = f"""{LOCAL}
import alluvion, pathlib
path = pathlib.Path(__file__)
path.write_text(path.read_text().replace("t: int32", "t: int8", 1))
alluvion.customize(twice)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert "has changed since `twice` was defined" in done.stderr


def test_an_edit_of_another_function_does_no_harm(tmp_path):
    module = load(tmp_path / "edited.py", f"{LOCAL}def other(): return 1".encode())
    (tmp_path / "edited.py").write_text(f"{LOCAL}def other(): return 22")
    assert allo.customize(module.twice).build("interpreter")(20000) == 40000


def test_a_signal_is_not_lost_while_a_files_text_is_kept(monkeypatch):
    def time_out(*_):
        raise TimeoutError

    code, before = compile("1", "script.py", "eval"), signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError), monkeypatch.context() as patches:
            patches.setattr("os.path.isfile", lambda _: signal.raise_signal(signal.SIGUSR1))
            eval(code)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_notebook_cells(monkeypatch):
    names = {}
    cells = {
        "<ipython-input-1-0a1b>": TEXT,
        "/nowhere/ipykernel_7/22.py": "N = 2\ndef top(a: int32) -> int32:\n    return größe(a) * N",
    }
    for path, text in cells.items():
        entry = (len(text), None, [f"{line}\n" for line in text.splitlines()], path)
        monkeypatch.setitem(linecache.cache, path, entry)
        exec(compile(text, path, "exec"), names)
    check_division(names["größe"], 4)
    assert allo.customize(names["top"]).build()(2) == 6


def test_functions_without_a_definition_to_read():
    names = {}
    exec(TEXT, names)
    with pytest.raises(allo.CompileError, match="pass its text"):
        allo.customize(names["größe"])
    with pytest.raises(allo.CompileError, match="plain `def`"):
        allo.customize(lambda a: a)


def signature(kernel):
    [(_, dtype, shape)] = allo.customize(kernel).build("interpreter").parameters
    return dtype.name, shape


def test_each_kernel_of_a_factory_keeps_its_own_types():
    def make(size, element):
        def kernel(A: element[size]):
            A[0] = 1

        return kernel

    kernels = make(2, int8), make(3, float32)
    assert list(map(signature, kernels)) == [("int8", [2]), ("float32", [3])]


def test_each_kernel_of_a_loop_keeps_its_own_size():
    kernels = []
    for size in (2, 3):

        def kernel(A: int32[size]):
            A[0] = 1

        kernels.append(kernel)
    assert [signature(made)[1] for made in kernels] == [[2], [3]]


def test_each_kernel_of_a_loop_keeps_all_that_its_signature_names():
    kernels, settings, choices = [], types.SimpleNamespace(), [int8, float32]
    for number, element in enumerate(choices):
        settings.size = number + 2

        def ours(A: float32[settings.size]) -> element:
            return 200.5

        def foreign(A: choices[number][number + 4]):
            A[0] = 1

        kernels += [ours, foreign]
    wanted = [("float32", [2]), ("int8", [4]), ("float32", [3]), ("float32", [5])]
    assert list(map(signature, kernels)) == wanted
    assert allo.customize(kernels[2]).build("interpreter")([0, 0, 0]) == 200.5
    assert allo.customize(kernels[0]).build("interpreter").module.text().count("-> i8") == 1


def test_each_kernel_of_a_modules_own_loop_keeps_its_size(tmp_path):
    text = """from alluvion.ir.types import int32
kernels = []
for size in (2, 3):
    def kernel(A: int32[size]):
        A[0] = 1
    kernels.append(kernel)
del size
"""
    kernels = load(tmp_path / "looping.py", text.encode()).kernels
    assert [signature(made)[1] for made in kernels] == [[2], [3]]


def test_an_annotation_whose_value_python_never_kept_is_refused_once_the_loop_has_moved_on():
    kernels, rows = [], 4
    for size in (2, 3):

        def quoted(A: "int32[size]"):
            A[0] = 1

        def local(A: int32[4]):
            B: int32[size] = 0

        def unaffected(A: "int32[rows]", B: int32[size]):
            C: int32[rows] = 0

        assert signature(quoted)[1] == [size]
        kernels += [quoted, local, unaffected]
    for kernel in kernels[:2]:
        with pytest.raises(allo.CompileError, match=r"(?s)set `size` again.*int32\[size\]"):
            allo.customize(kernel)
    for kernel in kernels[2:]:
        allo.customize(kernel)


def test_the_kernels_of_a_loop_keep_their_sizes_in_a_search():
    kernels = []
    for size in (2, 3):

        def kernel(A: int32[size]):
            A[0] = 1

        kernels.append(kernel)

    def design(number):
        return {"size": allo.customize(kernels[number]).build("interpreter").parameters[0][2][0]}

    results = allo.explore(design, {"number": [0, 1]}, workers=1, progress=False)
    assert [point.failure or point["size"] for point in results] == [2, 3]


def test_another_call_of_the_factory_does_not_lend_its_size():
    def make(size):
        def kernel(A: int32[size]):
            A[0] = 1

        return kernel if size == 2 else signature(make(2))

    assert make(5) == ("int32", [2])
