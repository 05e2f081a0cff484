"""The simulator, on all its fast paths, against the interpreter, which keeps to declared depths.

`ALLUVION_TEST_SCALE` multiplies the number of networks.
"""

import collections
import re
import warnings

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Stream, UInt, float32, int8, uint32
from tests.dataflow.random_networks import LOG_LENGTH, random_network, random_torus
from tests.differential.running import seeds

NAMES = {"allo": allo, "df": df, "Stream": Stream, "Fixed": Fixed, "UInt": UInt}
NAMES |= {"float32": float32, "int8": int8, "uint32": uint32}


def outcome(module, count):
    inputs = np.arange(count, dtype=np.uint32) * 2654435761 + 1
    log = np.zeros((count, LOG_LENGTH), np.uint32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            module(inputs, log)
        except allo.DeadlockError as error:
            # Where in its round a polling kernel is caught depends on when it is looked at.
            return "deadlock", "polling" in str(error) or str(error), log.tolist()
        except IndexError as error:
            return "fault", str(error), log.tolist()
    return "leftovers" if caught else "finished", [str(w.message) for w in caught], log.tolist()


def test_simulator_agrees_with_interpreter():
    seen = collections.Counter()
    for seed in seeds(60):
        source, count = (random_torus if seed % 4 == 3 else random_network)(seed)
        schedule = allo.customize(source, global_vars=NAMES)
        expected = outcome(schedule.build("interpreter"), count)
        simulator = schedule.build("simulator")
        for _ in range(2):
            assert outcome(simulator, count) == expected, f"seed {seed}:\n{source}"
        seen[expected[0]] += 1
        advised = re.findall(r"`(\w+)` at depth (\d+)", str(expected[1]))
        if advised:
            seen["advised"] += 1
            for name, depth in advised:
                source = re.sub(rf"(\b{name}: Stream.*?, )\d+\]", rf"\g<1>{depth}]", source)
            deeper = allo.customize(source, global_vars=NAMES).build("interpreter")
            assert outcome(deeper, count)[0] != "deadlock", f"seed {seed}:\n{source}"
    assert min(seen[kind] for kind in ("finished", "deadlock", "leftovers", "advised")) > 0, seen


def test_c_simulation_agrees_with_interpreter():
    compared = 0
    for seed in seeds(4):
        source, count = (random_torus if seed % 4 == 3 else random_network)(seed)
        schedule = allo.customize(source, global_vars=NAMES)
        expected = outcome(schedule.build("interpreter"), count)
        if expected[0] in ("finished", "leftovers"):
            compared += 1
            assert outcome(schedule.build("vhls", "csim"), count) == expected, f"{seed}:\n{source}"
    assert compared > 0
