// A subscript whose bank varies reads one of two banks.
module {
  func.func @pick(%arg0: memref<12xi8>, %arg1: memref<1xi8>, %arg2: i3) attributes {itypes = "uuu", names = ["A", "B", "at"], otypes = ""} {
    "allo.partition"(%arg0) {dim = 1 : i32, factor = 2 : i32, kind = "cyclic", layout = "affine_map<(d0) -> (d0 mod 2, d0 floordiv 2)>"} : (memref<12xi8>) -> ()
    %0 = arith.index_castui %arg2 : i3 to index
    %1 = affine.load %arg0[symbol(%0)] {from = "A", unsigned} : memref<12xi8>
    affine.store %1, %arg1[0] {to = "B"} : memref<1xi8>
    return
  }
}
