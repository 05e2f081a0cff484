import pytest

import alluvion.dataflow as df


@pytest.fixture(params=["interpreter", "simulator", "vitis_hls"])
def build(request):
    """Builds a region for each way of running it in turn; the last is C simulation."""
    return lambda region, **options: df.build(region, target=request.param, **options)
