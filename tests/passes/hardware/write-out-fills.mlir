// passes: write-out-fills
// A memory that is read before it is all written gets a loop that clears it.
module {
  func.func @marks(%arg0: memref<2xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    %alloc = memref.alloc() {name = "seen"} : memref<64xi32>
    %0 = affine.load %arg0[0] {from = "A"} : memref<2xi32>
    %1 = arith.index_cast %0 : i32 to index
    %c1_i32 = arith.constant 1 : i32
    affine.store %c1_i32, %alloc[symbol(%1)] {to = "seen"} : memref<64xi32>
    %2 = affine.load %arg0[1] {from = "A"} : memref<2xi32>
    %3 = arith.index_cast %2 : i32 to index
    %4 = affine.load %alloc[symbol(%3)] {from = "seen"} : memref<64xi32>
    affine.store %4, %arg0[0] {to = "A"} : memref<2xi32>
    return
  }
}
