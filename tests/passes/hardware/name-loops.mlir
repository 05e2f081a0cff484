// passes: name-loops
// A generated loop is called after its nest.
module {
  func.func @twice(%arg0: memref<4xi32>, %arg1: memref<4xi32>) attributes {itypes = "ss", names = ["A", "B"], otypes = ""} {
    %alloc = memref.alloc() : memref<4xi32>
    affine.for %arg2 = 0 to 4 {
      %0 = affine.load %arg0[%arg2] {from = "A"} : memref<4xi32>
      %1 = affine.load %arg0[%arg2] {from = "A"} : memref<4xi32>
      %2 = arith.addi %0, %1 : i32
      affine.store %2, %alloc[%arg2] : memref<4xi32>
    } {loop_name = "L_0", op_name = "add_0"}
    affine.for %arg3 = 0 to 4 {
      %3 = affine.load %alloc[%arg3] : memref<4xi32>
      affine.store %3, %arg1[%arg3] {to = "B"} : memref<4xi32>
    }
    return
  }
}
