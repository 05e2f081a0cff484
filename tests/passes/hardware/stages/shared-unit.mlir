// A longer interval lets two products share a multiplier. Wires keep the names of variables.
module {
  func.func @cube(%arg0: memref<4xi8>, %arg1: memref<4xi8>) attributes {itypes = "uu", names = ["A", "B"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %0 = affine.load %arg0[%arg2] {from = "A", unsigned} : memref<4xi8>
      %alloc = memref.alloc() {name = "a", unsigned} : memref<i8>
      affine.store %0, %alloc[] {to = "a"} : memref<i8>
      %1 = affine.load %alloc[] {from = "a", unsigned} : memref<i8>
      %2 = affine.load %alloc[] {from = "a", unsigned} : memref<i8>
      %3 = arith.muli %1, %2 {unsigned} : i8
      %alloc_0 = memref.alloc() {name = "square", unsigned} : memref<i8>
      affine.store %3, %alloc_0[] {to = "square"} : memref<i8>
      %4 = affine.load %alloc_0[] {from = "square", unsigned} : memref<i8>
      %5 = affine.load %alloc[] {from = "a", unsigned} : memref<i8>
      %6 = arith.muli %4, %5 {unsigned} : i8
      affine.store %6, %arg1[%arg2] {to = "B"} : memref<4xi8>
    } {loop_name = "n", op_name = "S_n_0", pipeline_ii = 4 : i32}
    return
  }
}
