"""Runs pytest under another version of Python: `python -m tools.other_python 3.11 TESTS...`.

The first run installs that Python from conda-forge into `.venv`. The extension uses the stable
ABI, so the one in the checkout serves every version.
"""

import asyncio
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import rattler

CHECKOUT = Path(__file__).resolve().parents[1]


async def install_python(version: str, prefix: Path) -> None:
    wanted, machine = [f"python {version}.*", "pip"], rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


def prepared(version: str) -> Path:
    """That version's interpreter, with the packages that `pyproject.toml` now asks for."""
    prefix = CHECKOUT / ".venv" / f"python{version}"
    python, stamp = prefix / "bin" / "python", prefix / "installed"
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = project["project"]["dependencies"] + project["dependency-groups"]["other-python"]
    if not stamp.exists() or stamp.read_text() != repr(packages):
        asyncio.run(install_python(version, prefix))
        options = ["--quiet", "--root-user-action", "ignore", "--no-warn-script-location"]
        subprocess.run([python, "-m", "pip", "install", *options, *packages], check=True)
        stamp.write_text(repr(packages))
    return python


def main(version: str, *arguments: str) -> int:
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT / "python")}
    command = [prepared(version), "-m", "pytest", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
