// The wrapper loads and stores an array through a memory module.
module {
  func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes {itypes = "uu", names = ["A", "step"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %0 = affine.load %arg0[%arg2] {from = "A", unsigned} : memref<4xi8>
      %1 = arith.addi %0, %arg1 {unsigned} : i8
      affine.store %1, %arg0[%arg2] {to = "A"} : memref<4xi8>
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
}
