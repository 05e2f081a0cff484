"""The hardware compiler is a one-way street."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "crates" / "rtl" / "src"


def uses(layer):
    """What the layer names under `crate::`, outside comments."""
    names = set()
    for file in [*SOURCE.glob(f"{layer}.rs"), *SOURCE.glob(f"{layer}/**/*.rs")]:
        code = re.sub(r"//.*", "", file.read_text())
        root = "crate|super" if file.name in ("mod.rs", f"{layer}.rs") else "crate|super::super"
        for group, single in re.findall(rf"\b(?:{root})::(?:\{{([^;]*)\}};|(\w+))", code):
            names |= {single} if single else set(re.findall(r"(?:^|,)\s*(\w+)", group))
    return names


def test_each_module_uses_only_those_listed_before_it():
    """A name that `lib.rs` re-exports would hide where it comes from, so that fails too."""
    layers = re.findall(r"^(?:pub )?mod (\w+);", (SOURCE / "lib.rs").read_text(), re.MULTILINE)
    layers.remove("tests")
    assert layers.index("circuit") < layers.index("lower") < layers.index("schedule")
    assert "circuit" in uses("schedule") and "lower" not in uses("schedule")
    for position, layer in enumerate(layers):
        assert uses(layer) <= set(layers[: position + 1]), layer
