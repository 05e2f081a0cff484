"""IR text that asks for the impossible is refused with a message. `tests/fuzz` looks for more."""

import pytest

import alluvion as allo
from tests.fuzz.text import check


@pytest.mark.parametrize("opening", ["module {", "[", "(", "-", "memref<", "affine_map<(d0) -> (("])
def test_endless_nesting_is_refused(opening):
    for start in ["", "func.func @f() attributes {a = ", "func.func @f(%a: "]:
        with pytest.raises(allo.CompileError):
            allo.Module.parse(start + opening * 200_000)


def repeated(size, count=1):
    line = 'memref.global "private" @table{} : memref<{}xi32> = dense<7>\n'
    reader = """func.func @last() -> i32 {{
      %table = memref.get_global @table0 : memref<{0}xi32>
      %last = affine.load %table[{0} - 1] : memref<{0}xi32>
      return %last : i32
    }}"""
    return "".join(line.format(number, size) for number in range(count)) + reader.format(size)


def test_one_value_fills_a_table():
    assert allo.LLVMModule(repeated(1000))() == 7


@pytest.mark.parametrize(
    "text, words",
    [
        (repeated(2**32), "64 MiB in all"),
        (repeated(2**22, count=500), "64 MiB in all"),
        (", ".join(["%a:65535"] * 10_000) + " = arith.constant 1 : i8", "1 results, not 655350000"),
        ("func.func @f(%s: !allo.stream<i8, 0>) { return }", "at least 1"),
        ("func.func @f(%s: !allo.stream<i8, 2, [3, 0]>) { return }", "at least 1"),
        ("func.func @f(%s: !allo.stream<memref<?xi8>, 2>) { return }", "known size"),
    ],
    ids=range(6),
)
def test_what_cannot_exist_is_refused_before_it_is_made(text, words):
    with pytest.raises(allo.CompileError, match=words):
        allo.Module.parse(text)


@pytest.mark.parametrize("subscript", ["{}", "%i + {}", "%i * {}"])
@pytest.mark.parametrize("number", [-(2**63), 2**63 - 1])
@pytest.mark.parametrize("kind", ["cyclic", "block"])
def test_subscripts_at_the_limits_reach_every_back_end(subscript, number, kind):
    text = f"""func.func @copy(%A: memref<6xi8>, %B: memref<6xi8>) {{
      "allo.partition"(%A) {{dim = 1, factor = 3, kind = "{kind}"}} : (memref<6xi8>) -> ()
      %local = memref.alloc() : memref<64xi8>
      affine.for %i = 0 to 6 {{
        %0 = affine.load %A[{subscript.format(number)}] : memref<6xi8>
        affine.store %0, %local[%i] : memref<64xi8>
        %1 = affine.load %local[{subscript.format(number)}] : memref<64xi8>
        affine.store %1, %B[%i] : memref<6xi8>
      }}
      return
    }}"""
    assert check(text) == "parsed"
