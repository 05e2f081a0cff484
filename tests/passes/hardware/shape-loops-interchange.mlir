// passes: shape-loops
// Rows take turns, so that the float adder's latency is hidden.
module {
  func.func @rows(%arg0: memref<16x16xf32>, %arg1: memref<16xf32>) attributes {itypes = "__", names = ["A", "y"], otypes = ""} {
    affine.for %arg2 = 0 to 16 {
      affine.for %arg3 = 0 to 16 {
        %0 = affine.load %arg1[%arg2] {from = "y"} : memref<16xf32>
        %1 = affine.load %arg0[%arg2, %arg3] {from = "A"} : memref<16x16xf32>
        %2 = arith.addf %0, %1 : f32
        affine.store %2, %arg1[%arg2] {to = "y"} : memref<16xf32>
      } {loop_name = "j", op_name = "S_j_0"}
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
}
