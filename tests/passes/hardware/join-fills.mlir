// passes: write-out-fills,join-fills
// Two memories of one size are cleared in one loop, and a longer one has its own.
module {
  func.func @fills(%arg0: index, %arg1: memref<3xi32>) attributes {itypes = "_s", names = ["n", "out"], otypes = ""} {
    %0 = memref.alloc() {name = "A"} : memref<32xi32>
    %1 = memref.alloc() {name = "B"} : memref<32xi32>
    %2 = memref.alloc() {name = "C"} : memref<48xi32>
    %3 = memref.load %0[%arg0] : memref<32xi32>
    affine.store %3, %arg1[0] : memref<3xi32>
    %4 = memref.load %1[%arg0] : memref<32xi32>
    affine.store %4, %arg1[1] : memref<3xi32>
    %5 = memref.load %2[%arg0] : memref<48xi32>
    affine.store %5, %arg1[2] : memref<3xi32>
    return
  }
}
