"""Speed measurements beside gcc and Numba. Run them with `python -m benchmarks`."""
