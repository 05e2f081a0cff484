// passes: split-small-arrays
// Four elements are four registers.
module {
  func.func @local(%arg0: memref<4xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    %alloc = memref.alloc() {name = "small"} : memref<4xi32>
    affine.for %arg1 = 0 to 4 {
      %0 = affine.load %arg0[%arg1] {from = "A"} : memref<4xi32>
      affine.store %0, %alloc[%arg1] {to = "small"} : memref<4xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    %1 = affine.load %alloc[3] {from = "small"} : memref<4xi32>
    affine.store %1, %arg0[0] {to = "A"} : memref<4xi32>
    return
  }
}
