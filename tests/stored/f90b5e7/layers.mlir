module {
  func.func @layers(%arg0: memref<4x6xi8>, %arg1: memref<6x3xi8>, %arg2: memref<4x3xi32>) attributes {itypes = "sss", names = ["A", "W", "out"], otypes = ""} {
    %alloc = memref.alloc() {name = "hidden"} : memref<4x3xi32>
    "allo.memory"(%alloc) {resource = "BRAM", space = 16 : i32, type = "memref<4x3xi32, 16 : i32>"} : (memref<4x3xi32>) -> ()
    %alloc_0 = memref.alloc() : memref<4x3xi19>
    affine.for %arg3 = 0 to 4 {
      affine.for %arg4 = 0 to 3 {
        affine.for %arg5 = 0 to 6 {
          %0 = affine.load %alloc_0[%arg3, %arg4] : memref<4x3xi19>
          %1 = affine.load %arg0[%arg3, %arg5] {from = "A"} : memref<4x6xi8>
          %2 = affine.load %arg1[%arg5, %arg4] {from = "W"} : memref<6x3xi8>
          %3 = arith.extsi %1 : i8 to i16
          %4 = arith.extsi %2 : i8 to i16
          %5 = arith.muli %3, %4 : i16
          %6 = arith.extsi %0 : i19 to i20
          %7 = arith.extsi %5 : i16 to i20
          %8 = arith.addi %6, %7 : i20
          %9 = arith.trunci %8 : i20 to i19
          affine.store %9, %alloc_0[%arg3, %arg4] : memref<4x3xi19>
        } {loop_name = "L_2"}
      } {loop_name = "L_1"}
    } {loop_name = "L_0", op_name = "matmul_0", parallel}
    affine.for %arg6 = 0 to 4 {
      affine.for %arg7 = 0 to 3 {
        %10 = affine.load %alloc_0[%arg6, %arg7] : memref<4x3xi19>
        %11 = arith.extsi %10 : i19 to i32
        affine.store %11, %alloc[%arg6, %arg7] {to = "hidden"} : memref<4x3xi32>
      }
    }
    affine.for %arg8 = 0 to 4 {
      affine.for %arg9 = 0 to 3 {
        %12 = affine.load %alloc[%arg8, %arg9] {from = "hidden"} : memref<4x3xi32>
        %c0_i32 = arith.constant 0 : i32
        %13 = arith.maxsi %12, %c0_i32 : i32
        affine.store %13, %arg2[%arg8, %arg9] {to = "out"} : memref<4x3xi32>
      } {loop_name = "j", unroll = 0 : i32}
    } {loop_name = "i", op_name = "clip", pipeline_ii = 2 : i32}
    return
  }
}
