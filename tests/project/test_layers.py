"""The crates, and the folders of the hardware compiler, depend on each other one way only."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "crates" / "rtl" / "src"


def uses(layer):
    """What the layer names under `crate::`, outside comments."""
    names = set()
    for file in [*SOURCE.glob(f"{layer}.rs"), *SOURCE.glob(f"{layer}/**/*.rs")]:
        code = re.sub(r"//.*", "", file.read_text())
        depth = len(file.relative_to(SOURCE).parts) - (file.name == "mod.rs")
        root = "crate|" + "::".join(["super"] * depth)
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


def test_the_architecture_lists_each_crate_above_those_that_it_uses():
    page = (ROOT / "docs" / "architecture.md").read_text()
    crates = re.findall(r"^\| `crates/(\w+)` \|", page, re.MULTILINE)
    assert sorted(crates) == sorted(path.name for path in (ROOT / "crates").iterdir())
    for position, crate in enumerate(crates):
        manifest = tomllib.loads((ROOT / "crates" / crate / "Cargo.toml").read_text())
        used = {name for name in manifest["dependencies"] if name.startswith("alluvion-")}
        assert used <= {f"alluvion-{name}" for name in crates[position + 1 :]}, crate
