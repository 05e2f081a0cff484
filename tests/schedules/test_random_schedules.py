"""A short run of the differential tester. `SCHEDULE_SEQUENCES=20000` makes it a long one."""

import os

from tests.schedules.random_schedules import SCHEDULES_PER_KERNEL, Tally, check_kernel

SEQUENCES = int(os.environ.get("SCHEDULE_SEQUENCES", "640"))


def test_each_sequence_is_refused_or_keeps_the_result():
    tally = Tally()
    for seed in range(SEQUENCES // SCHEDULES_PER_KERNEL):
        check_kernel(seed, tally)
    print(tally)
    # A checker that refused everything would pass too.
    assert tally.accepted.total() > 4 * tally.dependent.total()
    assert len(tally.accepted) >= 12


def test_compiled_schedules_agree_with_the_interpreter():
    for seed in range(1000, 1002):
        check_kernel(seed, Tally(), targets=("llvm", "simulator"))
