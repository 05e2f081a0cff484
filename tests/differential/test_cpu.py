"""Native code agrees with the interpreter."""

import pytest

from tests.differential import check_native, generate, seeds

SEEDS = seeds(120)


@pytest.mark.parametrize("start", range(0, len(SEEDS), 20))
def test_native_code_agrees(start):
    check_native(generate, SEEDS[start : start + 20])
