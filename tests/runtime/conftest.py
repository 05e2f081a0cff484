import os
import subprocess

import pytest

import alluvion.dataflow as df
from examples.host_pipes.smooth import smooth
from tests.runtime import designs
from tools.build_backend import cargo_build

PROFILE = os.environ.get("ALLUVION_CARGO_PROFILE", "dev")


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The path of each saved design, by its name."""
    paths = {}
    for region in (smooth, designs.scale, designs.relay):
        paths[region.__name__] = tmp_path_factory.mktemp("saved") / "program.alv"
        df.build(region, target="emulator").save(paths[region.__name__])
    return paths


@pytest.fixture(scope="session")
def rust_example():
    return lambda name: cargo_build(PROFILE, "--package=alluvion-runtime", f"--example={name}")


@pytest.fixture(scope="session")
def run_host():
    """Runs a command that finds only our OpenCL driver, and gives its output."""
    driver = cargo_build(PROFILE, "--package=alluvion-opencl")
    environment = {**os.environ, "OCL_ICD_VENDORS": str(driver)}

    def run(*command):
        finished = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    return run
