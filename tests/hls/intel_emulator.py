"""The SYCL output under Intel's own compiler and FPGA emulator: `make test-intel`."""

import subprocess

import pytest

import alluvion.dataflow as df
from tests.hls.designs import DESIGNS, check_agrees
from tests.hls.test_vendors import echo

HOST = """
#include "kernel.cpp"
int main() {
  sycl::queue queue(sycl::ext::intel::fpga_emulator_selector_v);
  echo(queue);
  for (int n = 0; n < 8; n++) {
    host_pipes::given::write(queue, n - 3);
    printf("%d ", host_pipes::doubled::read(queue));
  }
  queue.wait();
}
"""


@pytest.mark.parametrize("design", DESIGNS)
def test_the_emulator_agrees(design, tmp_path):
    check_agrees(design, "ihls", "sw_emu", project=tmp_path)
    assert subprocess.check_output("./host.sw_emu", cwd=tmp_path, text=True) == "PASSED\n"


def test_host_pipes(tmp_path):
    df.build(echo, "ihls", project=tmp_path)
    (tmp_path / "mine.cpp").write_text(HOST)
    subprocess.run(["make", "host.sw_emu", "HOST=mine.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.check_output("./host.sw_emu", cwd=tmp_path, text=True)
    assert printed.split() == [str(2 * n) for n in range(-3, 5)]
