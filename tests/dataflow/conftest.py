from functools import partial

import pytest

import alluvion.dataflow as df


@pytest.fixture(params=["interpreter", "simulator"])
def build(request):
    """Builds a region for the interpreter, and then for the simulator."""
    return partial(df.build, target=request.param)


@pytest.fixture(params=["interpreter", "simulator", "vitis_hls"])
def build_everywhere(request):
    """For C simulation as well, which takes a second or more to compile."""
    return partial(df.build, target=request.param)
