"""A target uses each option that it is given, or refuses it."""

import pytest

import alluvion as allo
import alluvion.dataflow as df

KERNEL = "def top(x: int) -> int:\n return x + 1"
FOR_HLS = {"configs": {"frequency": 300}, "wrap_io": False, "use_memory": True, "mode": "csyn"}


@pytest.mark.parametrize("target", ["timed", "verilog", "emulator", "interpreter"])
@pytest.mark.parametrize("name", FOR_HLS)
def test_an_option_for_hls_is_refused_elsewhere(target, name):
    with pytest.raises(TypeError, match=f"'{target}' has no option '{name}'; it takes"):
        allo.customize(KERNEL).build(target, **{name: FOR_HLS[name]})


def test_no_configs_are_no_option():
    assert allo.customize(KERNEL).build("interpreter", configs=None)(1) == 2


@pytest.mark.parametrize(
    ("target", "name"), [("timed", "project"), ("timed", "waveform"), ("vhls", "frequency")]
)
def test_another_targets_option_is_refused(target, name):
    with pytest.raises(TypeError, match=f"has no option '{name}'"):
        allo.customize(KERNEL).build(target, **{name: 1})


@pytest.mark.parametrize("target", ["llvm", "simulator"])
def test_allos_own_targets_take_what_allo_programs_pass(target, tmp_path):
    assert df.build(KERNEL, target, project=tmp_path / "unused", **FOR_HLS)(1) == 2
    assert not (tmp_path / "unused").exists()
