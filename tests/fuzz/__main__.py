import argparse
import importlib
import sys

from tests.fuzz.watch import fuzz

parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
parser.add_argument("target", choices=["text", "saved"])
parser.add_argument("--seconds", type=float, default=60)
parser.add_argument("--cases", type=int, default=10**12, help="stop after this many")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--show", type=int, metavar="SEED", help="write that case, and run nothing")
options = parser.parse_args()
target = importlib.import_module(f"tests.fuzz.{options.target}")
if options.show is not None:
    case = target.case(options.show)
    sys.stdout.buffer.write(case.encode() if isinstance(case, str) else case)
else:
    findings = fuzz(target, range(options.first, options.first + options.cases), options.seconds)
    print(findings)
    sys.exit(bool(findings.failures))
