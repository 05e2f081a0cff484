"""Whether SystemVerilog is legal: by slang, and by the forms that Quartus is known to refuse."""

import functools
import re
import tempfile

import pyslang

from alluvion.backend.verilog import VerilogModule

QUARTUS_LOOP_LIMIT = 5000
_GENERATE_CONSTRUCTS = [
    pyslang.syntax.SyntaxKind.IfGenerate,
    pyslang.syntax.SyntaxKind.CaseGenerate,
    pyslang.syntax.SyntaxKind.LoopGenerate,
]


def _check_quartus_forms(tree, text):
    """Quartus Lite and Standard want `generate` spelt out, and each `genvar` declared apart."""
    for module in tree.root.members:
        for member in module.members:
            assert member.kind not in _GENERATE_CONSTRUCTS, f"no `generate` around {member}"
    code = re.sub(r"//.*", "", text)
    assert "for (genvar" not in code, "a `genvar` is declared in its loop"
    for end in re.findall(r"for \(int \w+ = 0; \w+ < (\d+);", code):
        assert int(end) <= QUARTUS_LOOP_LIMIT, f"a loop of {end} iterations"


def check_legal(text, *options):
    """Fails unless every module parses, elaborates and has legal drivers. slang prints why."""
    driver = pyslang.driver.Driver()
    driver.addStandardArgs()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sv") as file:
        file.write(text)
        file.flush()
        command = " ".join(["slang", "--threads", "1", "-Wnone", *options, f'"{file.name}"'])
        assert driver.parseCommandLine(command, pyslang.driver.CommandLineOptions())
        is_legal = driver.processOptions() and driver.parseAllSources()
    assert is_legal and driver.runFullCompilation(quiet=True), "slang refuses the SystemVerilog"
    _check_quartus_forms(driver.syntaxTrees[0], text)


def check_every_design():
    """From now on, each design is checked as it is built, with all that is written around it."""
    build = VerilogModule.__init__

    @functools.wraps(build)
    def build_and_check(module, *arguments, **options):
        build(module, *arguments, **options)
        texts = [module._harness.source()]
        if module.axi:
            texts += module.axi.modules.values()
        if module.project and (module.project / "testbench.f").exists():
            last_file = (module.project / "testbench.f").read_text().split()[-1]
            texts.append((module.project / last_file).read_text())
        check_legal("\n".join(texts))

    VerilogModule.__init__ = build_and_check
