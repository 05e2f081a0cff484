// passes: simplify,clear-line-buffers
// The first line to reach a column reads zero, so `line` needs no fill.
module {
  func.func @delay(%arg0: i8, %arg1: memref<4x64xi8>) attributes {itypes = "uu", names = ["width", "A"], otypes = ""} {
    %0 = arith.index_castui %arg0 : i8 to index
    %alloc = memref.alloc() {name = "line", unsigned} : memref<64xi8>
    affine.for %arg2 = 0 to 4 {
      affine.for %arg3 = 0 to %0 {
        %1 = affine.load %alloc[%arg3] {from = "line", unsigned} : memref<64xi8>
        %2 = affine.load %arg1[%arg2, %arg3] {from = "A", unsigned} : memref<4x64xi8>
        affine.store %1, %arg1[%arg2, %arg3] {to = "A"} : memref<4x64xi8>
        affine.store %2, %alloc[%arg3] {to = "line"} : memref<64xi8>
      } {loop_name = "x", op_name = "S_x_0"}
    } {loop_name = "y", op_name = "S_y_0"}
    return
  }
}
