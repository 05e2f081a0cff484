"""The `alluvion` command."""

import argparse
import contextlib
import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from alluvion import _files
from alluvion._native import Kernel, Module, __version__
from alluvion.backend import ip
from alluvion.backend.hls import HLSModule
from alluvion.backend.llvm import LLVMModule
from alluvion.errors import AlluvionError, DeadlockError
from alluvion.passes import watch
from alluvion.runtime import icd_path
from alluvion.schedule import Schedule, customize

_BAD_INPUT = (AlluvionError, OSError, EOFError, TypeError, ValueError)
_RUN_TIME_FAULTS = (IndexError, ZeroDivisionError, AssertionError, MemoryError)


def _read_module(options: argparse.Namespace) -> Module:
    module = _parse_or_compile(options)
    if options.output and os.path.isfile(options.output):
        _refuse_to_replace_input(options, module)
    return module


def _refuse_to_replace_input(options: argparse.Namespace, module: Module) -> None:
    inputs = ["/dev/stdin" if options.file == "-" else options.file, *ip.source_files(module)]
    inputs += vars(options).get("input", [])
    imported = [each for each in list(sys.modules.values()) if inspect.ismodule(each)]
    inputs += [path for each in imported if (path := vars(each).get("__file__"))]
    for path in inputs:
        if os.path.isfile(path) and os.path.samefile(path, options.output):
            raise ValueError(f"the output {options.output} is also an input; name another file")


def _parse_or_compile(options: argparse.Namespace) -> Module:
    if options.file.lower().endswith(".py"):
        return _design_in_script(options.file, options.top)
    data = sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
    try:
        module = Module.parse(data.decode(), options.file)
    except UnicodeDecodeError as error:
        raise ValueError(f"{options.file} is not UTF-8 text: {error}") from error
    return module.with_top(options.top) if options.top else module


def _write(options: argparse.Namespace, text: str) -> None:
    if options.output:
        _files.write(options.output, text)
    else:
        # IR text is UTF-8 whatever the locale, and so is what is made from it.
        sys.stdout.buffer.write(text.encode())


def _arguments(kernel: Kernel, inputs: Sequence[str]) -> list[Any]:
    """The arrays in the files, and then zeros."""
    return [np.load(path) for path in inputs] + [
        np.zeros([size or 1 for size in shape], dtype)
        for _, dtype, shape in kernel.parameters[len(inputs) :]
    ]


def _in_full(value: Any) -> str:
    """Every element, each with the digits that it takes to read the same number back."""
    most_digits = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        with np.printoptions(threshold=sys.maxsize, floatmode="unique", legacy=False):
            return f"{value}"
    finally:
        sys.set_int_max_str_digits(most_digits)


def _run_compiled(module: Module, inputs: Sequence[str]) -> str:
    """Calls the top function, and shows its results, or its arrays if it returns nothing."""
    kernel = LLVMModule(module)
    arguments = _arguments(kernel, inputs)
    results = kernel(*arguments)
    if results is None:
        names = [name for name, _, _ in kernel.parameters]
        pairs = zip(names, arguments, strict=True)
        return "".join(f"{name} = {_in_full(value)}\n" for name, value in pairs)
    results = results if isinstance(results, tuple) else [results]
    return "".join(f"{_in_full(value)}\n" for value in results)


def _watched(action: Callable[[argparse.Namespace], None]) -> Callable[[argparse.Namespace], None]:
    def run(options: argparse.Namespace) -> None:
        with watch(
            print_after_all=options.print_after_all,
            time_passes=options.time_passes,
            verify_each=options.verify_each,
        ):
            action(options)

    return run


@_watched
def _opt(options: argparse.Namespace) -> None:
    module = _read_module(options).run_passes([name for name in options.passes.split(",") if name])
    if options.jit:
        _write(options, _run_compiled(module, options.input))
    else:
        _write(options, module.text(generic=options.generic))


@_watched
def _translate(options: argparse.Namespace) -> None:
    module = _read_module(options).lower_encodings(wide=options.to != "llvm")
    if options.to == "llvm":
        _write(options, module.llvm_text())
    elif options.to == "hlscpp":
        _write(options, str(HLSModule(module)))
    else:
        built = Schedule(module).build("verilog", part=options.part, frequency=options.frequency)
        _write(options, built.hardware.circuit_text() if options.to == "circuit" else str(built))


def _run_script(script: str, arguments: Sequence[str], name: str) -> dict[str, Any]:
    importlib.import_module("alluvion.as_allo")
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    return runpy.run_path(script, run_name=name)


def _run(options: argparse.Namespace) -> None:
    _run_script(options.script, options.arguments, "__main__")


def _design_in_script(script: str, top: str | None) -> Module:
    # What the file prints must not end up in the code that a command writes.
    with contextlib.redirect_stdout(sys.stderr):
        names = _run_script(script, [], "__design__")
    designs = [name for name, value in names.items() if isinstance(value, Schedule)] or [
        name
        for name, value in names.items()
        if inspect.isfunction(value) and "is_region" in vars(value)
    ]
    if top is None and len(designs) != 1 or top is not None and top not in names:
        known = f", such as {' or '.join(designs)}" if designs else ""
        raise ValueError(f"--top must name a kernel, a region or a schedule in {script}{known}")
    design = names[top or designs[0]]
    return (design if isinstance(design, Schedule) else customize(design)).module


def _report(options: argparse.Namespace) -> None:
    schedule = Schedule(_read_module(options))
    timed = schedule.build("timed", part=options.part, frequency=options.frequency)
    deadlock = None
    try:
        timed(*_arguments(timed, options.input))
    except DeadlockError as error:
        deadlock = error
    print(timed.report(options.output))
    if deadlock:
        raise AlluvionError("the design deadlocks")


def _icd(options: argparse.Namespace) -> None:
    print(icd_path())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="alluvion")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, action: Callable[[argparse.Namespace], None]
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.RawTextHelpFormatter
        )
        added.set_defaults(action=action)
        return added

    opt = command("opt", "run passes over a design's IR, then print or run it", _opt)
    translate = command(
        "translate", "turn a design into HLS C++, SystemVerilog or LLVM IR", _translate
    )
    report = command("report", "time a design, and say what limits it", _report)
    for reader in (opt, translate, report):
        reader.add_argument(
            "file", metavar="FILE", help="a Python file, MLIR text, or - for standard input"
        )
        reader.add_argument(
            "--top",
            metavar="NAME",
            help="a kernel, a region or a schedule\n"
            "(default: Python's only schedule or region, or MLIR's last function)",
        )
    for writer in (opt, translate):
        writer.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
        for flag, summary in (
            ("--print-after-all", "write the IR to standard error after each pass"),
            ("--time-passes", "write each pass's time to standard error"),
            ("--verify-each", "check the IR after each pass"),
        ):
            writer.add_argument(flag, action="store_true", help=summary)
    passes = "".join(f"\n  {name}: {summary}" for name, summary in Module.passes())
    opt.add_argument("--passes", default="", metavar="A,B", help=f"in order, from:{passes}")
    opt.add_argument("--generic", action="store_true", help="print MLIR's generic form")
    opt.add_argument("--jit", action="store_true", help="run the top function on the CPU")
    translate.add_argument("--to", required=True, choices=["hlscpp", "verilog", "circuit", "llvm"])

    report.add_argument("-o", "--output", metavar="HTML", help="write the whole page here")
    for builder in (translate, report):
        builder.add_argument("--part", metavar="NAME", help="for hardware, such as LFE5U-25F-6")
        builder.add_argument("--frequency", type=float, default=100, metavar="MHZ")
    for runner, use in ((opt, " for --jit"), (report, "")):
        runner.add_argument(
            "--input",
            action="append",
            default=[],
            metavar="NPY",
            help=f"the next argument{use}; those not given are zeros",
        )

    run = command("run", "run a Python script in which `import allo` means alluvion", _run)
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    command("icd", "print the path of the OpenCL driver", _icd)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.action(options)
    except (*_BAD_INPUT, *_RUN_TIME_FAULTS) as error:
        # A script's own exceptions keep their tracebacks.
        if options.action is _run and Path(options.script).exists():
            raise
        message = str(error)
        print(message if message.startswith("error") else f"error: {message}", file=sys.stderr)
        return 1
    return 0
