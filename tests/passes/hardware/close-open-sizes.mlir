// passes: close-open-sizes
// The callee gets a copy for four elements.
module {
  func.func @clear(%arg0: memref<?xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    %c0_i32 = arith.constant 0 : i32
    affine.store %c0_i32, %arg0[0] {to = "A"} : memref<?xi32>
    return
  }
  func.func @sized(%arg0: memref<4xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    call @clear(%arg0) : (memref<4xi32>) -> ()
    return
  }
}
