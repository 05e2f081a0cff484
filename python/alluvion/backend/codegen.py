"""All calls to llvmlite. `jit` imports this on the first build, and holds its lock around each use.

It is also a program, which compiles standard input to standard output. So that it starts quickly,
it imports nothing of alluvion.
"""

import functools
import itertools
import re
import sys
from typing import Any

import llvmlite.binding as llvm

_library_numbers = itertools.count()
_WIDE_INTEGER = r"i(6[5-9]|[7-9]\d|\d{3,})\b"
_MASKED_LOAD = re.compile(
    r"^(?P<call>.*call .*@llvm\.masked\.load\.v(?P<lanes>\d+)[if](?P<bits>32|64)\..*, <\d+ x i1> )"
    r"(?P<mask>%[-\w.$]+|<[^>]*>)",
    re.MULTILINE,
)
_LEADING_LANES = re.compile(r"<(i1 true, )*(i1 false, )*i1 false>")

# llvmlite holds this during every call, those of its objects' finalisers included.
library_lock = llvm.ffi.lib._lock


@functools.cache
def host_features() -> str:
    """LLVM's list for this machine, such as `+avx2,-avx512f`."""
    return str(llvm.get_host_cpu_features().flatten())


def _new_machine(processor: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    is_native = processor == "native"
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name() if is_native else processor,
        features=host_features() if is_native else "",
        opt=2,
        reloc="pic",
        codemodel="small",
    )


target_machine = functools.cache(_new_machine)


@functools.cache
def _loader() -> Any:
    return llvm.create_lljit_compiler(_new_machine("native"))


def _tidying_passes() -> Any:
    """All that code needs once our optimiser has shaped its loops, at a fraction of the time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_unroll_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def optimized(text: str, machine: Any, effort: str, vectorize: bool = True) -> Any:
    """LLVM's module for the text, after its optimisation passes.

    `effort` is `"full"`, `"tidy"` or `"least"`, as the emitter chose.
    """
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    if llvm.llvm_version_info < (22,):
        text = text.replace("void @llvm.coro.end", "i1 @llvm.coro.end")
    module = llvm.parse_assembly(header + text)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=0 if effort == "least" else 3)
    options.slp_vectorization = options.loop_vectorization = vectorize
    builder = llvm.create_pass_builder(machine, options)
    # The search for loop idioms takes exponential time after some unrolled loops. LLVM's options
    # are shared with the rest of the process, so it is turned back on.
    llvm.set_option("alluvion", "-disable-loop-idiom-all")
    try:
        if effort == "least":
            registers = llvm.create_new_module_pass_manager()
            registers.add_sroa_pass()
            registers.add_simplify_cfg_pass()
            registers.run(module, llvm.create_pass_builder(machine, options))
        (_tidying_passes() if effort == "tidy" else builder.getModulePassManager()).run(
            module, builder
        )
    finally:
        llvm.set_option("alluvion", "-disable-loop-idiom-all=false")
    try:
        module.verify()
    except RuntimeError:
        if not vectorize:
            raise
        # LLVM 22's SLP vectoriser can put a shuffle before its operand, which aborts the back end.
        return optimized(text, machine, effort, vectorize=False)
    # With AVX-512, LLVM 22 compiles some selects of `<4 x i128>` to wrong code.
    if vectorize and re.search(f" {_WIDE_INTEGER}", text):
        if re.search(f" x {_WIDE_INTEGER}>", str(module)):
            return optimized(text, machine, effort, vectorize=False)
    return module


def _has_vector_masks(processor: str) -> bool:
    """Whether masks are in vector registers, as they are from AVX until AVX-512."""
    if processor != "native":
        return processor == "x86-64-v3"
    features = host_features().split(",")
    return "+avx" in features and "+avx512f" not in features


def _with_hidden_masks(module: Any) -> Any:
    """Passes the mask of each load through a fence, which costs no instruction.

    AVX reads only the sign bit of each lane of a mask, so LLVM 22 lets the other bits be anything.
    If the mask then turns out to be constant, LLVM takes every lane that is not zero to be on, and
    loads the whole vector, past the end of the array. That load can also fail an assertion, so only
    a plain run of leading lanes stays visible. This comes after the optimisation passes, because
    they make masked loads too.
    """
    if not any(function.name.startswith("llvm.masked.load") for function in module.functions):
        return module

    def hide(load: re.Match[str]) -> str:
        lanes, bits, mask = load["lanes"], load["bits"], load["mask"]
        if _LEADING_LANES.fullmatch(mask):
            return load[0]
        name, integers = f"%mask{load.start()}", f"<{lanes} x i{bits}>"
        floats = f"<{lanes} x {'float' if bits == '32' else 'double'}>"
        fence = f"@llvm.arithmetic.fence.v{lanes}f{bits}"
        return (
            f"  {name}.wide = sext <{lanes} x i1> {mask} to {integers}\n"
            f"  {name}.floats = bitcast {integers} {name}.wide to {floats}\n"
            f"  {name}.fenced = call {floats} {fence}({floats} {name}.floats)\n"
            f"  {name}.signs = bitcast {floats} {name}.fenced to {integers}\n"
            f"  {name} = icmp slt {integers} {name}.signs, zeroinitializer\n"
            f"{load['call']}{name}"
        )

    return llvm.parse_assembly(_MASKED_LOAD.sub(hide, str(module)))


def object_code(text: str, processor: str, effort: str) -> bytes:
    machine = target_machine(processor)
    module = optimized(text, machine, effort)
    if _has_vector_masks(processor):
        module = _with_hidden_masks(module)
    return bytes(machine.emit_object(module))


def load(code: bytes, entry: str, symbols: list[tuple[str, int]]) -> tuple[int, Any]:
    """The address of `entry`. The code stays loaded while the second result lives."""
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    for name, address in symbols:
        builder.import_symbol(name, address)
    builder.add_current_process().export_symbol(entry)
    library = builder.link(_loader(), f"alluvion{next(_library_numbers)}")
    return library[entry], library


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code(sys.stdin.buffer.read().decode(), sys.argv[1], sys.argv[2]))
