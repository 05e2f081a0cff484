"""Prints the program for a seed."""

import sys

from tests.differential import generate

print(generate(int(sys.argv[1])).source)
