"""Builds in which the optimiser chooses at random among the legal forms of each nest."""

import random

from alluvion._native import Kernel, tuned_loop_report, tuned_native


def random_tuning(seed):
    """Answers for the optimiser's decisions, at sizes that small arrays reach, or none."""
    if seed is None:
        return {}
    draw = random.Random(seed)
    drawn = {
        "cycles": draw.random,
        "cycles_as_written": lambda: draw.random() + 0.3,
        "cycles_inspected": lambda: draw.random() / 2,
        "jammed_copies": lambda: draw.randint(1, 4),
        "longest_sum": lambda: draw.uniform(2, 32),
        "pack": lambda: draw.random() < 0.7,
        "share": lambda: draw.random() < 0.5,
        "spare_tile_rows": lambda: draw.randrange(4),
        "strip_bytes": lambda: draw.choice([16, 32]),
        "tabulate": lambda: draw.random() < 0.5,
        "tile_columns": lambda: draw.choice([0, draw.randint(3, 6)]),
        "tile_steps": lambda: draw.randint(2, 3),
        "tile_time": lambda: draw.random() < 0.7,
        "wavefront_tile_columns": lambda: draw.randint(1, 12),
    }
    return {name: [answer() for _ in range(101)] for name, answer in drawn.items()} | {
        # Narrow vectors make several of them out of a test's short loops.
        "vector_bytes": [16 << seed % 3],
        "distant_bytes": [1024],
        "grain": [1],
        "least_cycles": [0],
        "least_saved_share": [1e-9],
        "least_shared_cycles": [0],
    }


class Forced(Kernel):
    """A schedule built for the CPU with the tuning of a seed."""

    def __new__(cls, schedule, seed, processor="native"):
        options = (schedule.module, processor, random_tuning(seed))
        built = super().__new__(cls, tuned_native(*options))
        built.loop_report = lambda: tuned_loop_report(*options)
        return built
