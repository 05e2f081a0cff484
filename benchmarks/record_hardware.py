"""Shows what a change to the compiler does to the hardware of thirty small designs.

    python -m benchmarks.record_hardware designs DIRECTORY
    python -m benchmarks.record_hardware record DIRECTORY before.json [--simulate] [--synthesize]
    python -m benchmarks.record_hardware compare before.json after.json

The designs are kept as IR text, so that a change to the front end does not show. A recording has
each design's results, cycles and estimate. `--simulate` adds the results and cycles of the
SystemVerilog under Icarus Verilog, and `--synthesize` adds Yosys's area.
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from alluvion._native import Module
from alluvion.backend import build

AREA = ("lookup_tables", "flip_flops", "multipliers", "block_rams")
AREA_TOLERANCE = 0.02
OPEN_SIZE = 9


def write_designs(directory: Path) -> None:
    from benchmarks.hardware.samples import samples

    directory.mkdir(parents=True, exist_ok=True)
    options = {}
    for name, schedule, options[name] in samples():
        (directory / f"{name}.mlir").write_text(schedule.module.text(), encoding="utf-8")
    (directory / "options.json").write_text(json.dumps(options, indent=1), encoding="utf-8")


def run_twice(built: Any, parameters: list[Any]) -> dict[str, Any]:
    """The second call shows the `Stateful` variables."""
    generator, digest, cycles = np.random.default_rng(0), hashlib.sha256(), []
    for _ in range(2):
        arguments = []
        for _, dtype, shape in parameters:
            extents = [extent or OPEN_SIZE for extent in shape]
            arguments.append(np.asarray(generator.integers(1, 8, extents), dtype)[()])
        result = built(*arguments)
        digest.update(repr([np.asarray(each).tolist() for each in (result, *arguments)]).encode())
        cycles.append(built.cycles)
    return {"results": digest.hexdigest()[:16], "cycles": cycles}


def record_design(
    module: Module, options: dict[str, Any], simulate: bool, synthesize: bool
) -> dict[str, Any]:
    verilog = build(module, "verilog", None, None, {**options, "simulator": "icarus"})
    figures: dict[str, Any] = {
        "loops": [[loop.interval, loop.depth] for loop in verilog.loops],
        "estimate": {kind: getattr(verilog.resources, kind) for kind in AREA},
    }
    # A design with host pipes runs only beside a host program.
    if not verilog._harness.has_pipes:
        timed = build(module, "timed", None, None, dict(options))
        figures["timed"] = run_twice(timed, timed.parameters)
        if simulate:
            figures["simulated"] = run_twice(verilog, timed.parameters)
    if synthesize:
        area = verilog.synthesize(quiet=True)
        figures["area"] = {kind: getattr(area, kind) for kind in AREA}
    return figures


def record(directory: Path, output: Path, simulate: bool, synthesize: bool) -> None:
    designs = json.loads((directory / "options.json").read_text(encoding="utf-8"))
    recording = {}
    for name, options in designs.items():
        path = directory / f"{name}.mlir"
        module = Module.parse(path.read_text(encoding="utf-8"), path.name)
        recording[name] = record_design(module, options, simulate, synthesize)
    output.write_text(json.dumps(recording, indent=1), encoding="utf-8")


def compare(before_path: Path, after_path: Path) -> bool:
    """Prints each difference in what both have. A changed estimate alone is no failure."""
    before, after = (json.loads(path.read_bytes()) for path in (before_path, after_path))
    failures = sorted(before.keys() ^ after.keys())
    for name in failures:
        print(f"{name}: in only one recording")
    for name in sorted(before.keys() & after.keys()):
        for figure in sorted(before[name].keys() & after[name].keys()):
            old, new = before[name][figure], after[name][figure]
            if figure not in ("estimate", "area"):
                if old != new:
                    print(f"{name}: {figure} was {old}, and is {new}")
                    failures.append(name)
                continue
            for kind in AREA:
                change = (new[kind] - old[kind]) / max(old[kind], 1)
                if change:
                    print(f"{name}: {figure} of {kind} {old[kind]} -> {new[kind]} ({change:+.1%})")
                if figure == "area" and abs(change) > AREA_TOLERANCE:
                    failures.append(name)
    if failures:
        print(f"DIFFERENT: {', '.join(dict.fromkeys(failures))}")
    else:
        print(f"{len(after)} designs: same results and cycles, no area off by {AREA_TOLERANCE:.0%}")
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("designs").add_argument("directory", type=Path)
    recorder = commands.add_parser("record")
    recorder.add_argument("directory", type=Path)
    recorder.add_argument("output", type=Path)
    recorder.add_argument("--simulate", action="store_true")
    recorder.add_argument("--synthesize", action="store_true")
    commands.add_parser("compare").add_argument("recordings", type=Path, nargs=2)
    options = parser.parse_args()
    if options.command == "designs":
        write_designs(options.directory)
    elif options.command == "record":
        record(options.directory, options.output, options.simulate, options.synthesize)
    elif not compare(*options.recordings):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
