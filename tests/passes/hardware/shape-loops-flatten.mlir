// passes: shape-loops
// The outer loop joins the inner pipeline.
module {
  func.func @grid(%arg0: memref<4x2xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    affine.for %arg1 = 0 to 4 {
      affine.for %arg2 = 0 to 2 {
        %c1_i32 = arith.constant 1 : i32
        affine.store %c1_i32, %arg0[%arg1, %arg2] {to = "A"} : memref<4x2xi32>
      } {loop_name = "j", op_name = "S_j_0"}
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
}
