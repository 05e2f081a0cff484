// passes: drop-checks
// Hardware neither asserts nor prints.
module {
  func.func @checked(%arg0: memref<2xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    %0 = affine.load %arg0[0] {from = "A"} : memref<2xi32>
    %c0_i32 = arith.constant 0 : i32
    %1 = arith.cmpi sgt, %0, %c0_i32 : i32
    "allo.assert"(%1) <{fault = "assertion", pieces = ["assertion failed"]}> : (i1) -> ()
    %2 = affine.load %arg0[1] {from = "A"} : memref<2xi32>
    "allo.print"(%2) <{pieces = ["", "\0A"]}> : (i32) -> ()
    %c1_i32 = arith.constant 1 : i32
    affine.store %c1_i32, %arg0[0] {to = "A"} : memref<2xi32>
    return
  }
}
