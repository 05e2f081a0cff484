"""`import alluvion` leaves out what most programs never use."""

import subprocess
import sys


def test_heavy_modules_come_when_they_are_named():
    script = """if 1:
        import sys, alluvion.command_line
        heavy = ["search", "frontend", "library", "backend.verilog", "backend.timed"]
        assert not [name for name in heavy if f"alluvion.{name}" in sys.modules]
        assert {"explore", "frontend"} <= set(dir(alluvion)) and not hasattr(alluvion, "absent")
        from alluvion import *
        assert explore is alluvion.search.explore and callable(frontend.from_pytorch)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
