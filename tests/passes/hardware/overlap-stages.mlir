// passes: overlap-stages
module {
  func.func @mirror(%arg0: memref<4x16xi32>, %arg1: memref<4x16xi32>) attributes {itypes = "ss", names = ["A", "C"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %alloc = memref.alloc() {name = "B"} : memref<16xi32>
      affine.for %arg3 = 0 to 16 {
        %0 = affine.load %arg0[%arg2, %arg3] {from = "A"} : memref<4x16xi32>
        affine.store %0, %alloc[%arg3] {to = "B"} : memref<16xi32>
      } {loop_name = "i", op_name = "S_i_0"}
      affine.for %arg4 = 0 to 16 {
        %1 = affine.load %alloc[-%arg4 + 15] {from = "B"} : memref<16xi32>
        affine.store %1, %arg1[%arg2, %arg4] {to = "C"} : memref<4x16xi32>
      } {loop_name = "j", op_name = "S_j_1"}
    } {dataflow, loop_name = "t", op_name = "S_t_0"}
    return
  }
}
