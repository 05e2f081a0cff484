"""Runs benchmark suites, then prints each target with its measured figure."""

import argparse
import importlib
import pkgutil
import sys
import traceback

from benchmarks import suites
from benchmarks.harness import Target, format_targets


def main() -> int:
    available = sorted(module.name for module in pkgutil.iter_modules(suites.__path__))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(available)}; default: all")
    chosen = parser.parse_args().suite or available
    for name in chosen:
        if name not in available:
            parser.error(f"no suite named {name!r}; choose from {', '.join(available)}")

    targets: list[Target] = []
    failures: list[str] = []
    for name in chosen:
        print(f"## {name}\n", flush=True)
        try:
            targets += importlib.import_module(f"{suites.__name__}.{name}").run()
        except Exception:  # noqa: BLE001 - the other suites still deserve to run
            traceback.print_exc()
            failures.append(f"the {name} suite raised an error")
        print()

    print(f"## Targets\n\n{format_targets(targets)}", flush=True)
    # Timings vary with the machine and its load, so a missed speed goal does not fail the run.
    failures += [target.name for target in targets if target.required and not target.met]
    for failure in failures:
        print(f"FAILED: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
