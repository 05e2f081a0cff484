// passes: shape-loops
// The sum stays in a register while the loop runs.
module {
  func.func @dot(%arg0: memref<4x16xi32>, %arg1: memref<4xi32>) attributes {itypes = "ss", names = ["A", "y"], otypes = ""} {
    affine.for %arg2 = 0 to 16 {
      %0 = affine.load %arg1[0] {from = "y"} : memref<4xi32>
      %1 = affine.load %arg0[0, %arg2] {from = "A"} : memref<4x16xi32>
      %2 = arith.addi %0, %1 : i32
      affine.store %2, %arg1[0] {to = "y"} : memref<4xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
}
