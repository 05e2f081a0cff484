"""Small changes to text. Most keep it well formed, so that they reach what follows the parser."""

import re

NUMBERS = [0, -1, 1, 2, 3, 7, 64, 65, 129, 200_000, 2**31, 2**32 - 1, 2**63 - 1, -(2**63), 10**30]
TYPES = ["i1", "i2", "i8", "i32", "i64", "i200", "index", "f16", "bf16", "f32", "f64"]
TYPES += ["!allo.Fixed<8, 3>", "!allo.UFixed<5, 9>", "!allo.Fixed<70, -4>", "!allo.BFloat<4, 3>"]
STRINGS = ["", " ", "é", "{}", "0", "a b", "int", "module", "*/", "\\22", "\\0A", "\\00"]
MEANINGFUL = ["site", "stage", "process", "cpu.lanes", "rtl.flatten", "cpu.fallback", "region"]
MEANINGFUL += ["dataflow", "unroll", "pipeline_ii", "parallel", "argument", "factor", "depths"]

_LETTERS_ONLY = {code: None for code in range(128) if not chr(code).isalpha()}
_TOKEN = r"[%@!#]?[\w.]+|\S"
_NUMBER = r"(?<![%\d])\d+"
_TYPE = r"(?<![%@a-wyz_.])(?:[if]\d+|index)\b|!allo\.(?:U?Fixed|BFloat)<[^>]*>"
_ATTRIBUTE = r'(?<=[{ ])[a-z_0-9]+(?: = (?:"[^"]*"|-?\d+(?: : \w+)?|\[[^{}]*\]))?(?=[,}])'


def _pick(pattern, text, random):
    """One match, if there is any. A rare kind of place is chosen as often as a common one."""
    kinds = {}
    for match in re.finditer(pattern, text):
        around = text[max(0, match.start() - 12) : match.start() + 12]
        kinds.setdefault(around.translate(_LETTERS_ONLY), []).append(match)
    return random.choice(random.choice(list(kinds.values()))) if kinds else None


def _any(pattern, text, random):
    match = _pick(pattern, text, random)
    return match[0] if match else ""


def _one(pattern, text, random, replace):
    """The text with one match replaced."""
    match = _pick(pattern, text, random)
    return f"{text[: match.start()]}{replace(match[0])}{text[match.end() :]}" if match else text


def _every(pattern, text, random, replacement):
    """The text with one match replaced wherever it stands, so that types still agree."""
    chosen = _any(pattern, text, random)
    return re.sub(pattern, lambda match: str(replacement) if match[0] == chosen else match[0], text)


def cut(text, random, _):
    return text[: random.randrange(len(text) + 1)]


def drop_line(text, random, _):
    return _one(r".*\n", text, random, lambda _: "")


def copy_line(text, random, donor):
    line = _any(r".*\n", random.choice([text, text, donor]), random)
    return _one(r".*\n", text, random, lambda old: old + line)


def swap_lines(text, random, _):
    return _one(r".*\n.*\n", text, random, lambda two: "".join(two.splitlines(True)[::-1]))


def change_token(text, random, _):
    token = random.choice(["", "é", "\0", _any(_TOKEN, text, random)])
    return _one(_TOKEN, text, random, lambda _: token)


def change_number(text, random, _):
    return _one(_NUMBER, text, random, lambda _: random.choice(NUMBERS))


def change_size(text, random, _):
    return _every(_NUMBER, text, random, random.choice(NUMBERS))


def change_shape(text, random, _):
    """Changes a size in one type of array or stream, wherever that type stands."""
    pattern = r"!allo\.stream<.*?(?:, \d+|\])>|memref<\d[^>]*>"
    old = _any(pattern, text, random)
    return text.replace(old, change_number(old, random, _)) if old else text


def change_type(text, random, _):
    return _every(_TYPE, text, random, random.choice(TYPES))


def open_size(text, random, _):
    return _every(r"(?<=memref<)\d+", text, random, "?")


def change_operand(text, random, _):
    return _one(r"%\w+", text, random, lambda _: _any(r"%\w+", text, random))


def change_operation(text, random, donor):
    pattern = random.choice([r"\barith\.\w+", r"\ballo\.[a-z]\w+", r"@\w+"])
    return _one(pattern, text, random, lambda _: _any(pattern, text + donor, random))


def change_string(text, random, _):
    pattern = r'(?<!\()"[^"\n]*"(?!\()'
    string = random.choice([f'"{random.choice(STRINGS)}"', _any(pattern, text, random)])
    return _one(pattern, text, random, lambda _: string)


def change_attribute(text, random, donor):
    other = _any(_ATTRIBUTE, text + donor, random)
    return _one(_ATTRIBUTE, text, random, lambda old: random.choice([other, f"{old}, {other}"]))


def claim_attribute(text, random, _):
    """Adds an attribute that the compiler gives a meaning to, wherever there are attributes."""
    claim = f"{random.choice(MEANINGFUL)} = {random.choice(NUMBERS[:8])}"
    return _one(_ATTRIBUTE, text, random, lambda old: f"{old}, {claim}")


WEIGHTS = {
    cut: 1,
    drop_line: 3,
    copy_line: 3,
    swap_lines: 2,
    change_token: 2,
    change_number: 5,
    change_size: 3,
    change_shape: 4,
    change_type: 4,
    open_size: 1,
    change_operand: 4,
    change_operation: 3,
    change_string: 3,
    change_attribute: 4,
    claim_attribute: 2,
}


def mutated(text, random, donor):
    """`donor` is another text, from which lines, operations and attributes may be taken."""
    count = random.choice([1, 1, 1, 1, 2, 3])
    for mutation in random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count):
        text = mutation(text, random, donor)
    return text
