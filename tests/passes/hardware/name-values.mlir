// passes: name-values
// The value takes the name of the variable that it is stored in.
module {
  func.func @decode(%arg0: i32, %arg1: i32) -> i32 attributes {itypes = "ss", names = ["a", "b"], otypes = "s"} {
    %0 = arith.xori %arg0, %arg1 : i32
    %1 = memref.alloc() {name = "opcode"} : memref<i32>
    affine.store %0, %1[] : memref<i32>
    %2 = affine.load %1[] : memref<i32>
    return %2 : i32
  }
}
