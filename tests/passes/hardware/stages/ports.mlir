// Three reads of one bank take two ports and an initiation interval of 2.
module {
  func.func @smooth(%arg0: memref<10xi8>, %arg1: memref<8xi8>) attributes {itypes = "uu", names = ["A", "B"], otypes = ""} {
    affine.for %arg2 = 0 to 8 {
      %0 = affine.load %arg0[%arg2] {from = "A", unsigned} : memref<10xi8>
      %1 = affine.load %arg0[%arg2 + 1] {from = "A", unsigned} : memref<10xi8>
      %2 = arith.xori %0, %1 {unsigned} : i8
      %3 = affine.load %arg0[%arg2 + 2] {from = "A", unsigned} : memref<10xi8>
      %4 = arith.xori %2, %3 {unsigned} : i8
      affine.store %4, %arg1[%arg2] {to = "B"} : memref<8xi8>
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
}
