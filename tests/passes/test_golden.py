"""Each `.mlir` file here names some passes, and its `.expected` file holds what they give.

`pytest tests/passes --regen-all` renews the expected files. Read the difference.
"""

from pathlib import Path

import pytest

import alluvion as allo

HERE = Path(__file__).parent
CASES = sorted(HERE.glob("*/*.mlir"))


def passes_of(case):
    first_line = case.read_text().splitlines()[0]
    assert first_line.startswith("// passes: "), f"{case} must start with `// passes: a,b`"
    return first_line.removeprefix("// passes: ").split(",")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_the_passes_give_the_expected_text(case, file_regression):
    *earlier, last = passes_of(case)
    before = allo.Module.parse(case.read_text(), case.name).run_passes(earlier)
    try:
        after = str(before.run_passes([last]))
    except allo.CompileError as error:
        assert error.code not in ("internal", "invalid-ir"), error
        after = f"{error}\n"
    assert after != str(before), f"`{last}` has nothing to do in this case"
    file_regression.check(after, fullpath=case.with_suffix(".expected"))
