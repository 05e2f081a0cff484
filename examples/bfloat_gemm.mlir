// A matrix product in a float of 6 exponent bits and 9 mantissa bits. Try:
//   alluvion opt examples/bfloat_gemm.mlir --passes lower-bfloat
//   alluvion opt examples/bfloat_gemm.mlir --jit --input A.npy --input B.npy
//   alluvion translate examples/bfloat_gemm.mlir --to hlscpp
module {
  func.func @gemm(%arg0: memref<4x4x!allo.BFloat<6, 9>>, %arg1: memref<4x4x!allo.BFloat<6, 9>>) -> memref<4x4x!allo.BFloat<6, 9>> attributes {itypes = "__", names = ["A", "B"], otypes = "_"} {
    %alloc = memref.alloc() {name = "C"} : memref<4x4x!allo.BFloat<6, 9>>
    affine.for %arg2 = 0 to 4 {
      affine.for %arg3 = 0 to 4 {
        affine.for %arg4 = 0 to 4 {
          %0 = affine.load %alloc[%arg2, %arg3] {from = "C"} : memref<4x4x!allo.BFloat<6, 9>>
          %1 = affine.load %arg0[%arg2, %arg4] {from = "A"} : memref<4x4x!allo.BFloat<6, 9>>
          %2 = affine.load %arg1[%arg4, %arg3] {from = "B"} : memref<4x4x!allo.BFloat<6, 9>>
          %3 = "allo.mul_bfloat"(%1, %2) : (!allo.BFloat<6, 9>, !allo.BFloat<6, 9>) -> !allo.BFloat<6, 9>
          %4 = "allo.add_bfloat"(%0, %3) : (!allo.BFloat<6, 9>, !allo.BFloat<6, 9>) -> !allo.BFloat<6, 9>
          affine.store %4, %alloc[%arg2, %arg3] {to = "C"} : memref<4x4x!allo.BFloat<6, 9>>
        } {loop_name = "k"}
      } {loop_name = "j"}
    } {loop_name = "i", op_name = "S_i_0"}
    return %alloc : memref<4x4x!allo.BFloat<6, 9>>
  }
}
