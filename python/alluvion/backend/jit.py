"""The one seam to LLVM: text goes in, an address comes out. Imported on the first build."""

import functools
import itertools
import os
import re
import shlex
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from alluvion.errors import ToolError

# llvmlite's objects share one LLVM context.
_lock = threading.Lock()
_library_numbers = itertools.count()
_WIDE_INTEGER = r"i(6[5-9]|[7-9]\d|\d{3,})\b"


@functools.cache
def _host() -> tuple[Any, Any]:
    """A target machine for this processor's own instructions, and the JIT that loads its code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()

    def machine() -> Any:
        return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=llvm.get_host_cpu_features().flatten(),
            opt=2,
            reloc="pic",
            codemodel="small",
        )

    return machine(), llvm.create_lljit_compiler(machine())


def _tidying_passes() -> Any:
    """All that code needs once our optimiser has shaped its loops, at a fraction of the time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_unroll_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def optimized(text: str, vectorize: bool = True) -> Any:
    """LLVM's module for the text, after its optimisation passes."""
    machine = _host()[0]
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    if llvm.llvm_version_info < (22,):
        text = text.replace("void @llvm.coro.end", "i1 @llvm.coro.end")
    module = llvm.parse_assembly(header + text)
    module.verify()
    # The timing engine then outweighs the code, which only needs its variables in registers.
    supervised = text.startswith("; its supervisor takes most of the time")
    options = llvm.create_pipeline_tuning_options(speed_level=0 if supervised else 3)
    options.slp_vectorization = options.loop_vectorization = vectorize
    builder = llvm.create_pass_builder(machine, options)
    # Only the full pipeline lowers coroutines.
    shaped = text.startswith("; every loop is shaped") and "@llvm.coro." not in text
    # The search for loop idioms takes exponential time after some unrolled loops. LLVM's options
    # are shared with the rest of the process, so it is turned back on.
    llvm.set_option("alluvion", "-disable-loop-idiom-all")
    try:
        if supervised:
            registers = llvm.create_new_module_pass_manager()
            registers.add_sroa_pass()
            registers.add_simplify_cfg_pass()
            registers.run(module, llvm.create_pass_builder(machine, options))
        (_tidying_passes() if shaped else builder.getModulePassManager()).run(module, builder)
    finally:
        llvm.set_option("alluvion", "-disable-loop-idiom-all=false")
    # With AVX-512, LLVM 22 compiles some selects of `<4 x i128>` to wrong code.
    if vectorize and re.search(f" {_WIDE_INTEGER}", text):
        if re.search(f" x {_WIDE_INTEGER}>", str(module)):
            return optimized(text, vectorize=False)
    return module


def link(text: str, entry: str, symbols: list[tuple[str, int]]) -> tuple[int, Any]:
    """Compiles and loads the text. The code stays loaded while the second result lives."""
    with _lock:
        machine, jit = _host()
        builder = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(optimized(text)))
        for name, address in symbols:
            builder.import_symbol(name, address)
        builder.add_current_process().export_symbol(entry)
        library = builder.link(jit, f"alluvion{next(_library_numbers)}")
        return library[entry], library


def shared_object(text: str) -> tuple[bytes, str]:
    """Compiles the text for a saved program. Also gives the processor features that it may use."""
    with _lock:
        code = _host()[0].emit_object(optimized(text))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    with tempfile.TemporaryDirectory(prefix="alluvion-") as directory:
        Path(directory, "program.o").write_bytes(code)
        command = [*compiler, "-shared", "-o", "program.so", "program.o", "-lm"]
        try:
            linked = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        except OSError as error:
            raise ToolError(f"saving a program needs a C compiler; set CC ({error})") from None
        if linked.returncode:
            raise ToolError(f"`{shlex.join(command)}` failed:\n{linked.stderr}")
        return Path(directory, "program.so").read_bytes(), llvm.get_host_cpu_features().flatten()
