"""Cut or altered IR text is refused with a message, or is a program that builds."""

import re
from random import Random

import pytest

import alluvion as allo
from tests.differential import compiled, generate, seeds

NUMBERS = [
    "0",
    "-1",
    "1",
    "3",
    "64",
    "65",
    "200000",
    str(2**31),
    str(2**63 - 1),
    str(-(2**63)),
    "9" * 30,
]


def damaged(text, random):
    tokens = re.findall(r"[%@!#]?[\w.]+|\s+|.", text)
    visible = [position for position, token in enumerate(tokens) if not token.isspace()]
    position, lines = random.choice(visible), text.splitlines(keepends=True)
    line, token = random.randrange(len(lines)), tokens[position]
    match random.randrange(8):
        case 0:
            return text[: random.randrange(len(text))]
        case 1:
            return "".join(lines[:line] + lines[line + 1 :])
        case 2:
            lines.insert(line, random.choice(lines))
            return "".join(lines)
        case 3:
            tokens[position] = random.choice(["", "é", "\0", tokens[random.choice(visible)]])
        case 4 | 5:
            number = random.choice(list(re.finditer(r"(?<![%\d])\d+", text)))
            return text[: number.start()] + random.choice(NUMBERS) + text[number.end() :]
        case _:
            words = [place for place in visible if len(tokens[place]) > 1]
            position = random.choice(words)
            token = tokens[position]
            tokens[position] = random.choice([tokens[n] for n in words if tokens[n][0] == token[0]])
    return "".join(tokens)


@pytest.mark.parametrize("seed", seeds(12))
def test_damage_never_breaks_the_compiler(seed):
    random = Random(seed)
    schedule = compiled(generate(seed)) or compiled(generate(0))
    original = schedule.module.text(generic=seed % 2 == 1)
    for _ in range(50):
        text = damaged(original, random)
        try:
            module = allo.Module.parse(text)
            assert str(allo.Module.parse(str(module))) == str(module)
            module.llvm_text()
        except allo.CompileError as error:
            assert error.code != "internal", f"{error}\n{text}"


@pytest.mark.parametrize("opening", ["module {", "[", "(", "-", "memref<", "affine_map<(d0) -> (("])
def test_endless_nesting_is_refused(opening):
    for start in ["", "func.func @f() attributes {a = ", "func.func @f(%a: "]:
        with pytest.raises(allo.CompileError):
            allo.Module.parse(start + opening * 200_000)
