"""Native code agrees with the interpreter."""

import pytest

from tests.differential import build_native, check, generate, seeds

SEEDS = seeds(120)


@pytest.mark.parametrize("start", range(0, len(SEEDS), 20))
def test_native_code_agrees(start):
    ran = [check(generate(seed), build_native) for seed in SEEDS[start : start + 20]]
    assert sum(ran) >= len(ran) // 2
