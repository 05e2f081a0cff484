import pytest

import alluvion as allo


@pytest.fixture(params=["cpu", "c++"])
def build(request, tmp_path_factory):
    """Builds a kernel for the CPU, or as HLS C++ that the system's compiler compiles."""

    def build_kernel(kernel):
        schedule = allo.customize(kernel)
        if request.param == "cpu":
            return schedule.build()
        return schedule.build(
            target="vitis_hls", mode="csim", project=tmp_path_factory.mktemp("project")
        )

    return build_kernel
