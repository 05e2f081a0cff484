"""A program's IR survives being printed and read, and MLIR's own parser accepts it."""

import shutil
import subprocess

import pytest

import alluvion as allo
from tests.differential import check, compiled, generate, seeds
from tests.differential.running import build_interpreter

SEEDS = seeds(60)
BATCHES = [SEEDS[start : start + 30] for start in range(0, len(SEEDS), 30)]


def reread(schedule, generic):
    text = schedule.module.text(generic=generic)
    module = allo.Module.parse(schedule.module.text(generic=generic, locations=generic))
    assert module.text(generic=generic) == text
    return build_interpreter(allo.Schedule(module))


def custom_form(schedule):
    return reread(schedule, generic=False)


def generic_form(schedule):
    return reread(schedule, generic=True)


@pytest.mark.parametrize("batch", BATCHES, ids=str)
def test_text_reads_back(batch):
    ran = [check(generate(seed), custom_form, generic_form, lines=False) for seed in batch]
    assert any(ran)


@pytest.mark.parametrize("batch", BATCHES, ids=str)
def test_mlir_accepts_the_generic_form(batch):
    tool = shutil.which("mlir-opt-22") or "mlir-opt"
    schedules = filter(None, (compiled(generate(seed)) for seed in batch))
    text = "\n// -----\n".join(schedule.module.text(generic=True) for schedule in schedules)
    command = [tool, "--allow-unregistered-dialect", "--split-input-file"]
    finished = subprocess.run(command, input=text, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
