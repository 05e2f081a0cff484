"""A user's own HLS C++ function, as something that a kernel can call."""

import functools
import hashlib
import itertools
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from alluvion import _processes
from alluvion._forks import Lock, SharedDirectory
from alluvion._native import Module, external_symbols, mark_external, register_external
from alluvion._source import define_from_text
from alluvion.backend import llvm, toolchain
from alluvion.errors import CompileError, SourceChangedError, ToolError
from alluvion.ir import types

_ADAPTER = Path(__file__).with_name("include") / "ip_adapter.h"
# What the front end asks of a function that it compiles.
_FUNCTION_ATTRIBUTES = ("code", "closure", "globals", "defaults", "kwdefaults", "annotations")


class Declared(NamedTuple):
    """What the back ends need to know of a C++ function."""

    name: str
    symbol: str
    path: str
    includes: list[str]
    parameter_count: int
    # Holds the compiled program for as long as a kernel may call it.
    directory: SharedDirectory
    # Of its file and the headers that it includes, as they were compiled.
    digests: dict[Path, str | None]


# By the source path of each declaration.
_declared: dict[str, Declared] = {}
_loads = itertools.count()


@functools.cache
def _programs() -> SharedDirectory:
    """IR names its C++ by a symbol, so no program is ever dropped. They share one descriptor."""
    return SharedDirectory()


def mark_calls(module: Module) -> Module:
    """Tells the back ends which of the module's functions stand for C++."""
    if _declared:
        mark_external(module, _declared)
    return module


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except FileNotFoundError:
        return None


def _refuse_changes(name: str, digests: dict[Path, str | None]) -> None:
    for path, digest in digests.items():
        # The compiled function outlasts its files, and a target that needs them says so.
        if _digest(path) not in (digest, None):
            raise SourceChangedError(
                f"{path} has changed since `{name}` was loaded; make its `IPModule` again, and "
                "customize the kernels that call it",
                "no-source",
                str(path),
            )


def _called_by(module: Module) -> list[Declared]:
    symbols = external_symbols(module)
    return [declared for declared in list(_declared.values()) if declared.symbol in symbols]


def check_sources(module: Module) -> None:
    """The CPU runs the C++ as it was loaded, and HLS reads its files again. They must agree."""
    for declared in _called_by(module):
        _refuse_changes(declared.name, declared.digests)


def source_files(module: Module) -> list[Path]:
    """The C++ files that a module was made from."""
    return [path for declared in _called_by(module) for path in declared.digests]


def _included_files(rule: Path) -> list[Path]:
    """The headers in a Makefile's rule, as the compiler's `-MMD` writes it for `ip.cpp`."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ")
    words = re.findall(r"(?:\\ |[^ \n])+", text)
    names = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words)
    return [Path(name) for name in names if os.path.isabs(name)]


def _load_again(arguments: tuple[Any, ...], digests: dict[Path, str | None]) -> "IPModule":
    _refuse_changes(arguments[0], digests)
    return IPModule(*arguments)


def _first_extents(source: str, top: str, count: int) -> list[str]:
    """Each parameter's first size, or `...`. C++ forgets it, so it is read from the text."""
    source = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.S)
    constants = dict(re.findall(r"(?:#define|const(?:expr)? \w+) (\w+)[ =]+(\d+)\s*[;\n]", source))
    found = re.search(rf"\b{top}\s*\(([^;{{}}]*)\)\s*{{", source)
    parameters = re.sub(r"<[^>]*>", "", found[1]).split(",") if found else []
    if len(parameters) != count:
        return ["..."] * count
    matches = [re.match(r"[^[(]*\[\s*(\w+)\s*\]", parameter) for parameter in parameters]
    sizes = [str(constants.get(size[1], size[1])) if size else "" for size in matches]
    return [size if re.fullmatch(r"[1-9]\d*", size) else "..." for size in sizes]


class IPModule:
    """The function `top` of the C++ file `impl`. Call it from Python or from a kernel.

    `link_hls` puts `ap_int.h` and its kin on the include path.
    """

    def __init__(
        self,
        top: str,
        impl: str | os.PathLike[str],
        include_paths: Sequence[str | os.PathLike[str]] | None = None,
        link_hls: bool = True,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", top, re.ASCII):
            raise ValueError(f"{top!r} is not the name of a C++ function")
        self.top, self.impl = top, Path(impl).expanduser().absolute()
        data = self.impl.read_bytes()
        source = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        directories = [
            str(Path(each).absolute()) for each in (self.impl.parent, *(include_paths or ()))
        ]
        self._arguments = top, self.impl, directories[1:], link_hls
        programs = _programs()
        directory = Path(tempfile.mkdtemp(dir=programs.path))
        description = self._compile(source, directory, directories, link_hls)
        self._digests = {path: _digest(path) for path in _included_files(directory / "ip.d")}
        self._digests[self.impl] = hashlib.sha256(data).hexdigest()
        # The compiler's flags may have changed since it was last loaded, so each load has its name.
        identity = f"{next(_loads)} {source}"
        symbol = f"alluvion_ip_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        register_external(symbol, directory / "ip")
        text = f"# {symbol}\n{self._declaration(description, source)}"
        self.declaration = define_from_text(text, dict(vars(types)))
        for name in _FUNCTION_ATTRIBUTES:
            setattr(self, f"__{name}__", getattr(self.declaration, f"__{name}__"))
        code = self.declaration.__code__
        _declared[code.co_filename] = Declared(
            top, symbol, str(self.impl), directories, code.co_argcount, programs, self._digests
        )
        self._kernel: llvm.LLVMModule | None = None
        self._building = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process, such as a search's worker, compiles the same files for itself."""
        return _load_again, (self._arguments, self._digests)

    def _compile(self, source: str, directory: Path, includes: list[str], link_hls: bool) -> str:
        """Builds the program that serves calls, and gives what the compiler knows of its types."""
        headers = toolchain.find_types("ap") if link_hls else None
        name = re.sub(r"[^\w. -]", "_", self.impl.name)
        # The file may hold its own test bench.
        text = f'#define main users_main\n#line 1 "{name}"\n{source}\n#undef main\n'
        text += f"#include <{_ADAPTER.name}>\n"
        text += "int main(int count, char **) {\n"
        text += f"  return alluvion::serve(&::{self.top}, count > 1);\n}}\n"
        toolchain.write_inputs(directory, [("ip.cpp", text)])
        words = ["ip.cpp", "-o", "ip", "-MMD", "-MF", "ip.d", *(f"-I{each}" for each in includes)]
        toolchain.compile_cpp(directory, words, [headers] if headers else [])
        described = _processes.run([directory / "ip", "--types"])
        if described.status != 0:
            problem = f"{self.impl} crashed as it was loaded, with status {described.status}"
            raise ToolError(f"{problem}\n{described.errors[:4000]}")
        return described.output.split("\n#")[-2].removeprefix("types\n")

    def _declaration(self, description: str, source: str) -> str:
        """A kernel with the function's signature, which reads and writes all that it may."""
        result, *parameters = (line.split() for line in description.splitlines())
        extents = _first_extents(source, self.top, len(parameters))
        annotations, body = [], []
        for number, (passing, element, *inner) in enumerate(parameters):
            if element == "?":
                raise self._unsupported(f"parameter {number + 1}")
            shape = [] if passing == "value" else [extents[number], *inner]
            annotations.append(f"arg{number}: {element}" + f"[{', '.join(shape)}]" * bool(shape))
            first = f"arg{number}[{', '.join('0' * len(shape))}]"
            body += [f"print({first})"] * bool(shape) + [f"{first} = 0"] * (passing == "written")
        if result[0] != "value" or result[1] == "?":
            raise self._unsupported("the result")
        returns = "" if result[1] == "void" else f" -> {result[1]}"
        lines = [*body, "return 0" if returns else "return"]
        return f"def {self.top}_ip({', '.join(annotations)}){returns}:\n    " + "\n    ".join(lines)

    def _unsupported(self, what: str) -> CompileError:
        return CompileError(
            f"{what} of `{self.top}` has a type that a kernel cannot pass. Use numbers, or arrays "
            "of bool, float, double, int32_t and its kin, or ap_int of another width below 64",
            "unsupported",
            str(self.impl),
        )

    def __call__(self, *arguments: Any) -> Any:
        from alluvion.schedule import customize

        with self._building:
            if self._kernel is None:
                self._kernel = llvm.LLVMModule(customize(self.declaration).module)
        return self._kernel(*arguments)
