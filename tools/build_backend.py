"""maturin's build backend, after building the OpenCL driver into the package.

maturin builds one library, and the driver cannot be that one: an extension module loads only into
Python. Run as a script, this builds just the driver.
"""

import json
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def cargo_build(profile, *selection):
    """Builds one library or example, and gives its path."""
    command = ["cargo", "build", "--quiet", f"--profile={profile}", *selection]
    command.append("--message-format=json-render-diagnostics")
    report = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    messages = [json.loads(line) for line in report.splitlines()]
    return Path([message for message in messages if "filenames" in message][-1]["filenames"][0])


def install_driver(profile="release"):
    built = cargo_build(profile, "--package=alluvion-opencl")
    installed = ROOT / "python" / "alluvion" / "lib" / built.name
    installed.parent.mkdir(exist_ok=True)
    # A running host may have the old file mapped, so replace it and do not write into it.
    installed.unlink(missing_ok=True)
    shutil.copy(built, installed)


def __getattr__(hook):
    if hook.startswith("_"):
        raise AttributeError(hook)
    import maturin

    if hook not in ("build_wheel", "build_editable"):
        return getattr(maturin, hook)

    def build(*arguments, **keywords):
        install_driver()
        return getattr(maturin, hook)(*arguments, **keywords)

    return build


if __name__ == "__main__":
    install_driver()
