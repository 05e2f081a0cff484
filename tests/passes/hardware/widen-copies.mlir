// passes: assign-banks,widen-copies
// Both arrays have four banks, so a copy moves four elements at once.
module {
  func.func @wide(%arg0: memref<16xi32>, %arg1: memref<16xi32>) attributes {itypes = "ss", names = ["A", "B"], otypes = ""} {
    "allo.partition"(%arg0) {dim = 1 : i32, factor = 4 : i32, kind = "cyclic", layout = "affine_map<(d0) -> (d0 mod 4, d0 floordiv 4)>"} : (memref<16xi32>) -> ()
    "allo.partition"(%arg1) {dim = 1 : i32, factor = 4 : i32, kind = "cyclic", layout = "affine_map<(d0) -> (d0 mod 4, d0 floordiv 4)>"} : (memref<16xi32>) -> ()
    affine.for %arg2 = 0 to 16 {
      %0 = affine.load %arg0[%arg2] {from = "A"} : memref<16xi32>
      affine.store %0, %arg1[%arg2] {to = "B"} : memref<16xi32>
    }
    return
  }
}
